-- ARGV: a resource. The reply is the horizon, the time until a lease may expire, and the records.
local problem = open()
if problem then return problem end
local queue = root .. 'queue:' .. ARGV[1]
-- A claim outlives its lease only if keys were deleted or moved one by one. It must not block for ever.
local ended = {}
local records = purge(queue, function(lease)
  if ended[lease] == nil then ended[lease] = not isLive(lease) end
  return ended[lease]
end)
return { last, due - now, records or redis.call('LRANGE', queue, 0, -1) }
