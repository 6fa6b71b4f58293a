-- Goes in front of the batch script, for a batch that is one l, or one enqueue of a claim that no
-- earlier batch had. It does the usual cases before Redis has built any function, and replies with
-- that write's answer alone. A copy, a full server or records that need upkeep it leaves to the rest.
do
  local call, try, ARGV, meta = redis.call, redis.pcall, ARGV, KEYS[1]
  local lease, number, action, id, resource, text = ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5], ARGV[6]
  local root = string.sub(meta, 1, -5)
  local claims, queue, channel = root .. 'claims:' .. lease, root .. 'queue:' .. resource, ARGV[#ARGV] .. 'queue:' .. resource

  if action == 'l' then
    -- The record names its owner. The batch that placed it enqueues nothing again, so this one need not be noted.
    if try('LREM', queue, '1', text) == 1 then
      call('PUBLISH', channel, '-' .. string.sub(text, 1, string.find(text, ' ', 1, true) - 1))
      return try('HDEL', claims, id) == 0 and 2 or 1
    end
  -- An eighth argument is a peek, which an empty queue makes needless.
  elseif action == 'e' and #ARGV == 7 or try('EXISTS', queue) == 0 then
    local pass = 'pass:' .. lease
    local state, time, replication = call('HMGET', meta, 'v', 'server', 'last', 'due', pass), call('TIME'), call('INFO', 'replication')
    local micros, server, last, due, latest = time[1] * 1000000 + time[2], state[2], state[3], state[4], state[5]
    if state[1] == '1' and server and last and due and latest
      and number - latest > 0 and micros - last > 0 and micros < due * 1000
      and string.find(replication, 'role:master', 1, true) and string.find(replication, server, 1, true) then
      local token = string.format('%d', micros)
      local record = token .. text
      local newFields = try('HSET', claims, 'batch', number, id, record)
      if newFields == 1 then
        local length, before = try('RPUSH', queue, record), '0'
        if length ~= 1 then
          if type(length) == 'table' then
            call('HDEL', claims, id)
            return length
          end
          before = string.match(call('LINDEX', queue, '-2'), '^%d+') or '?'
        end
        call('HSET', meta, 'last', token, pass, number)
        call('PUBLISH', channel, '+' .. before .. ' ' .. record)
        return length == 1 and -micros or micros
      end
      -- The hash had been deleted, and with it the lease.
      if newFields == 2 then call('DEL', claims) end
    end
  end
end

