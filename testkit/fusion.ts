/** Stand-ins for the objects that Fusion hands to a runtime. */

/** A chat's log. As in Fusion, nothing is kept until it has a reply. */
export class ChatLog {
  id = crypto.randomUUID();
  entries = [];

  /** A new object on the same log, as each message gets. */
  reopen() {
    if (!this.entries.some((entry) => entry.message?.role === "assistant"))
      Object.assign(this, new ChatLog());
    const entries = structuredClone(this.entries);
    const append = (entry) => {
      entries.push(entry);
      this.entries.push(JSON.parse(JSON.stringify(entry)));
    };
    return {
      getSessionId: () => this.id,
      getBranch: () => entries,
      appendMessage: (message) => append({ type: "message", message }),
      appendCustomEntry: (customType, data) => append({ type: "custom", customType, data }),
    };
  }
}

/** What Fusion's card for Hermes saves when nothing is typed into it. */
export const UNTOUCHED_CARD = {
  model: "",
  provider: "auto",
  profile: "",
  maxTurns: 12,
  yolo: false,
  cliTimeoutMs: 300_000,
};

const UNRESTRICTED = {
  git_write: "allow",
  file_write_delete: "allow",
  command_execution: "allow",
  network_api: "allow",
  task_agent_mutation: "allow",
  review_gate_bypass: "require-approval",
  file_scope: "allow",
};

/** An action gate with its approval requests. */
export function makeGate(rules = {}, toolRules = undefined) {
  const [requests, pauses] = [[], []];
  return {
    requests,
    pauses,
    agentId: "agent-1",
    agentName: "Executor",
    isEphemeral: false,
    taskId: "KB-001",
    permissionPolicy: { presetId: "custom", rules: { ...UNRESTRICTED, ...rules }, toolRules },
    async createApprovalRequest(decision, args) {
      requests.push({ id: `request-${requests.length + 1}`, status: "pending", decision, args });
      return requests.at(-1);
    },
    findApprovalByDedupeKey: async (key) =>
      requests.findLast(({ decision }) => decision.approvalDedupeKey === key) ?? null,
    pauseForApproval: async ({ approvalRequestId }) => void pauses.push(approvalRequestId),
    markApprovalCompleted: async (id) =>
      void (requests.find((request) => request.id === id).status = "completed"),
  };
}
