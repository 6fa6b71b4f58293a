-- What every script that writes starts with. KEYS[1] routes the script, and all other keys share
-- its hash slot. Times are by the server's clock, in milliseconds.
--
-- While a Cluster moves the slot, a command on a key that is absent fails, and nothing is rolled
-- back. So such a command is a pcall wherever a failure would leave work half done.
local root = string.sub(KEYS[1], 1, string.find(KEYS[1], '}', 1, true) + 1)
local meta = root .. 'meta'

-- The last argument stands in for the root in the names of channels, which all databases share.
local channels = table.remove(ARGV)

local function publish(key, message) redis.call('PUBLISH', channels .. string.sub(key, #root + 1), message) end

-- epoch is the first token that this server gave, last the latest, and due a time before which
-- no lease expires.
local micros, now, epoch, last, due

-- Concatenation would print a large number with an exponent.
local function whole(n) return string.format('%d', n) end

local function readClock()
  local time = redis.call('TIME')
  micros = time[1] * 1000000 + time[2]
  now = math.floor(micros / 1000)
end

-- The clock keeps tokens rising where a restart has turned the counter back.
local function nextToken()
  last = math.max(last + 1, micros)
  return last
end

local function noLease() return redis.error_reply('COCO_NO_LEASE the lease has ended') end

