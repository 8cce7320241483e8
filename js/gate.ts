/** Puts the addon's questions about approvals to Fusion's action gate. */

import type { GateRules, HostMessage } from "../native/shapes.js";
import type { ActionGateContext } from "./fusion.js";

type GateQuestion = Extract<HostMessage, { type: "isAuthorityLive" | `${string}Approval` }>;

/** The gate's rules, without its functions. */
export function rulesOf({
  agentId,
  taskId,
  runId,
  permissionPolicy,
  workflowAuthority,
}: ActionGateContext): GateRules {
  return { agentId, taskId, runId, permissionPolicy, workflowAuthority };
}

export async function askGate(gate: ActionGateContext, question: GateQuestion): Promise<unknown> {
  if (question.type === "isAuthorityLive") return (await gate.workflowAuthority?.isLive()) === true;
  const { type, data } = question;
  switch (type) {
    case "findApproval":
      return findApproval(gate, data);
    case "createApproval":
      return ((await gate.createApprovalRequest(data.decision, data.args)) as { id?: string } | null)?.id;
    case "pauseForApproval":
      return void (await gate.pauseForApproval?.({ approvalRequestId: data.id, decision: data.decision }));
    case "completeApproval":
      return void (await gate.markApprovalCompleted?.(data));
  }
}

async function findApproval(gate: ActionGateContext, key: string): Promise<object | null | undefined> {
  if (!gate.findApprovalByDedupeKey) {
    const pending = await gate.findPendingApprovalByDedupeKey?.(key);
    return pending && { id: pending.id, status: "pending" };
  }
  const latest = await gate.findApprovalByDedupeKey(key);
  return (
    latest && { id: latest.id, status: latest.status, ageMs: Date.now() - Date.parse(latest.decidedAt ?? "") }
  );
}
