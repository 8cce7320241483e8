/** Puts the addon's questions about approvals to Fusion's action gate. */

import type { ActionGateContext, ActionGateDecision } from "./fusion.js";

export type GateQuestion =
  | { type: "isAuthorityLive"; data?: undefined }
  | { type: "findApproval"; data: string }
  | { type: "createApproval"; data: { decision: ActionGateDecision; args: Record<string, unknown> } }
  | { type: "pauseForApproval"; data: { id: string; decision: ActionGateDecision } }
  | { type: "completeApproval"; data: string };

/** The gate's rules, without its functions. */
export function rulesOf({
  agentId,
  taskId,
  runId,
  permissionPolicy,
  workflowAuthority,
}: ActionGateContext): object {
  return { agentId, taskId, runId, permissionPolicy, workflowAuthority };
}

export async function askGate(gate: ActionGateContext, { type, data }: GateQuestion): Promise<unknown> {
  switch (type) {
    case "isAuthorityLive":
      return (await gate.workflowAuthority?.isLive()) === true;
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
