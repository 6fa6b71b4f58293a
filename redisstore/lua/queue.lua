-- ARGV: a resource. The reply is the horizon, the time until a lease may expire, and the records.
local problem = open()
if problem then return problem end
local queue = root .. 'queue:' .. ARGV[1]
-- A claim outlives its lease only if keys were deleted or moved one by one. It must not block for ever.
local head = string.match(redis.call('LINDEX', queue, 0) or '', '^%d+ (%d+) ')
if head and not isLive(head) then purge(queue, function(lease) return not isLive(lease) end) end
return { last, due - now, redis.call('LRANGE', queue, 0, -1) }
