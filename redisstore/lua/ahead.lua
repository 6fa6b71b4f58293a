-- Reads a claim and those just ahead of it. ARGV: the resource, the claim's lease, id and token, how many to
-- read ahead, 1 for a thorough read, and the leases of the claims on whose own channels the caller listens. The
-- reply has the length of the queue, the position of the first record, the records, and 1 if all those leases
-- announce departures.
--
-- Once the steps of ending leases are over, a queue has a claim of an ended lease only if keys were deleted or moved
-- one by one. Such a claim can only keep the caller waiting, so just a thorough read looks up every lease.
--
-- The field watched of a lease's hash is 0 until someone listens for one of its claims, and 1 from then on, when
-- its removals begin to announce themselves. A client of an earlier release has no such field, and never does.
local queue, lease, id, token, reach = root .. 'queue:' .. ARGV[1], ARGV[2], ARGV[3], ARGV[4], tonumber(ARGV[5])
local thorough = ARGV[6] == '1'
local problem = prepare()
if problem then return problem end

local announced = 1
for i = 7, #ARGV do
  local claims = root .. 'claims:' .. ARGV[i]
  local watched = redis.pcall('HGET', claims, 'watched')
  if watched == '0' then
    allowWritesWhenFull()
    redis.call('HSET', claims, 'watched', 1)
  elseif watched ~= '1' then
    announced = 0
  end
end

-- readNearest returns nothing if the claim is not where it should be, or a claim of an ended lease is near it.
local function readNearest()
  local mine = redis.pcall('HGET', root .. 'claims:' .. lease, id)
  local place = type(mine) == 'string' and string.match(mine, '^%d+') == token and redis.pcall('LPOS', queue, mine)
  if type(place) ~= 'number' then return end
  local from = math.max(place - reach, 0)
  local records = redis.call('LRANGE', queue, from, place)
  if checkEnded(lease) then return end
  if thorough or stepsLeft() then
    for _, record in ipairs(records) do
      local owner = string.match(record, '^%d+ (%d+) ')
      if owner and checkEnded(owner) then return end
    end
  end
  return { redis.call('LLEN', queue), from, records, announced }
end

local nearest = readNearest()
if nearest then return nearest end
local records = purgeAndRead(queue)
return records.err and records or { #records, 0, records, announced }
