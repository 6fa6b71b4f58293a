-- What every script that depends on leases starts with. KEYS[1] is the meta key, and all other
-- keys share its hash slot. Times are by the server's clock, in milliseconds.
local meta = KEYS[1]
local root = string.sub(meta, 1, -#'meta' - 1)
local DAY = 86400000

-- epoch is the first token that this server gave, last the latest, and due a time before which
-- no lease expires.
local micros, now, epoch, last, due

-- Concatenation would print a large number with an exponent.
local function whole(n) return string.format('%d', n) end

local function refuse(why) return redis.error_reply('COCO_REFUSED ' .. why) end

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

local function info(section, field) return string.match(redis.call('INFO', section), '\n' .. field .. ':([^\r]*)') end

local function queueOf(record)
  local size, text = string.match(record, '^%d+ %d+ %d+ %d+ %d+ %d+ %d+ %d+ (%d+) %d+ ()')
  return root .. 'queue:' .. string.sub(record, text, text + size - 1)
end

-- purge takes the claims of ended leases out of a queue. They leave in one message, so that no
-- waiter hears of its turn before it hears of its own end. A loss notes what was ahead of each.
local function purge(queue, ended)
  local records = redis.pcall('LRANGE', queue, 0, -1)
  local left, ahead, least = {}, 0, 0
  for _, record in ipairs(records) do
    local token, lease, weight, limit = string.match(record, '^(%d+) (%d+) %d+ (%d+) (%d+) ')
    if token and (tonumber(token) < epoch or ended(lease)) then
      redis.call('LREM', queue, 1, record)
      redis.call('RPUSHX', root .. 'loss:' .. lease, whole(ahead) .. ' ' .. whole(least) .. ' ' .. record)
      left[#left + 1] = token
    end
    ahead, limit = ahead + (weight or 1), tonumber(limit or 1)
    if limit > 0 and (least == 0 or limit < least) then least = limit end
  end
  if #left > 0 then redis.call('PUBLISH', queue, '-' .. table.concat(left, ' ')) end
end

local function endLeases(leases, lost)
  if #leases == 0 then return end
  redis.call('PUBLISH', root .. 'leases', (lost and '!' or '-') .. table.concat(leases, ' '))
  local ending, queues = {}, {}
  for _, lease in ipairs(leases) do
    local expiry, owner = redis.call('ZSCORE', root .. 'leases', lease), redis.call('HGET', root .. 'owners', lease)
    -- A full server lets a script go on writing once it has deleted.
    redis.call('ZREM', root .. 'leases', lease)
    redis.call('HDEL', root .. 'owners', lease)
    redis.call('HDEL', root .. 'claims:' .. lease, 'epoch', 'batch')
    for _, record in ipairs(redis.call('HVALS', root .. 'claims:' .. lease)) do queues[queueOf(record)] = true end
    redis.call('UNLINK', root .. 'claims:' .. lease)
    if lost and owner then
      redis.call('RPUSH', root .. 'loss:' .. lease, owner, math.min(now, expiry))
      redis.call('PEXPIRE', root .. 'loss:' .. lease, DAY)
      redis.call('ZADD', root .. 'losses', now, lease)
    end
    ending[lease] = true
  end
  for queue in pairs(queues) do purge(queue, function(lease) return ending[lease] end) end
  if lost then
    redis.call('ZREMRANGEBYSCORE', root .. 'losses', '-inf', now - DAY)
    redis.call('PEXPIRE', root .. 'losses', DAY)
  end
end

-- meetServer runs when the replication id is new. That also happens when a first replica joins, so
-- it looks for a new process or a new promotion. After either, the records may be old or missing:
-- every lease ends, and 'since' is the latest time at which a forgotten one can have been renewed.
local function meetServer(replication)
  local process, promotion = info('server', 'run_id'), string.match(replication, 'master_replid2:(%x+)')
  local promoted = string.find(promotion, '[^0]')
  local known = redis.call('HMGET', meta, 'process', 'promotion')
  if process ~= known[1] or promoted and promotion ~= known[2] then
    local since = now
    local commands = redis.call('INFO', 'commandstats')
    if not (known[1] or promoted or info('cluster', 'cluster_enabled') == '1' or
          string.find(commands, 'cmdstat_flush') or string.find(commands, 'cmdstat_swapdb')) then
      since = now - 1000 * math.max(info('server', 'uptime_in_seconds') - 1, 0)
    end
    epoch = nextToken()
    redis.call('HSET', meta, 'v', 1, 'epoch', epoch, 'last', last, 'since', since)
    endLeases(redis.call('ZRANGE', root .. 'leases', 0, -1), true)
  end
  redis.call('HSET', meta, 'process', process, 'promotion', promotion, 'server', string.match(replication, 'master_replid:%x+'))
end

-- open makes the records true as of now, or returns an error reply.
local function open()
  readClock()
  local state = redis.call('HMGET', meta, 'v', 'server', 'epoch', 'last', 'due')
  if state[1] and state[1] ~= '1' then
    return refuse('the records have format version ' .. state[1] .. ', and this release reads 1')
  end
  epoch, last, due = tonumber(state[3]), tonumber(state[4]) or 0, tonumber(state[5]) or 0
  local replication = redis.call('INFO', 'replication')
  if not string.find(replication, 'role:master', 1, true) then
    return redis.error_reply("READONLY You can't write against a read only replica.")
  end
  if not (state[2] and string.find(replication, state[2], 1, true)) then meetServer(replication) end
  if now >= due then
    endLeases(redis.call('ZRANGEBYSCORE', root .. 'leases', '-inf', now), true)
    due = tonumber(redis.call('ZRANGE', root .. 'leases', 0, 0, 'WITHSCORES')[2]) or now + DAY
    redis.pcall('HSET', meta, 'due', due) -- A full server refuses, and the next script looks again.
  end
end

local function refuseEviction()
  local policy = info('memory', 'maxmemory_policy')
  if policy ~= 'noeviction' then
    return refuse('maxmemory-policy is ' .. policy .. ', so the server may evict a live claim: set it to noeviction')
  end
end

local function isLive(lease) return tonumber(redis.call('HGET', root .. 'claims:' .. lease, 'epoch')) == epoch end

local function noLease() return redis.error_reply('COCO_NO_LEASE the lease has ended') end

