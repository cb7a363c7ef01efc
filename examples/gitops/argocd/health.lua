-- Argo CD's health check for a HostConfig. It uses no library, since Argo CD opens none by default.
local status = obj.status or {}
local holds = {}
for _, condition in ipairs(status.conditions or {}) do
  if condition.status == "True" and condition.observedGeneration == obj.metadata.generation then
    holds[condition.type] = condition
  end
end

local function health(word, condition)
  return { status = word, message = condition.reason .. ": " .. (condition.message or "") }
end

if holds.Stalled then
  return health("Degraded", holds.Stalled)
elseif holds.Reconciling and holds.Reconciling.reason == "Suspended" then
  return health("Suspended", holds.Reconciling)
elseif holds.Reconciling then
  return health("Progressing", holds.Reconciling)
elseif holds.Ready then
  return health("Healthy", holds.Drifted or holds.Ready)
end
return { status = "Progressing", message = "Waiting for the hostconfig controller" }
