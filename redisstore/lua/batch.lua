-- Enqueues and removes claims of one lease, in order. ARGV: the lease, the batch's number, a
-- letter for each write, the claims' ids, their resources, their texts, and resources to peek at.
--   e: enqueue; the text is the record less its token.    i: the same, only if the queue is empty
--   r: remove; the text is the token, or is empty.        l: the first removal of a claim whose
--                                                            enqueue was answered; the text is the record
-- A batch that has run before enqueues nothing: its claim has left since, or its sender was told no.
--
-- The reply has an answer for each write, then the horizon and each peek. An enqueue's answer is
-- the token, negated if it is first, or 0. A removal's is 1, or 0 if the claim was not there, or
-- 2 if it is an l whose claim the lease's hash lacks. A failure's is a string.
local MAX_PEEK = 256
local lease, number, actions = ARGV[1], tonumber(ARGV[2]), ARGV[3]
local count, claims = #actions, root .. 'claims:' .. lease

-- A removal admits only those who were queued behind it, which is right on any server.
local enqueues = string.find(actions, '[ei]')
local problem = enqueues and open()
if problem then return problem end

local found = redis.call('HMGET', claims, 'epoch', 'batch', unpack(ARGV, 4, 3 + count))
if not found[1] or enqueues and tonumber(found[1]) ~= epoch then return noLease() end
local latest = tonumber(found[2])
if number < latest then return redis.error_reply('COCO_LATE a later batch has overtaken this one') end

local answers, added, removed, failed = {}, { 'batch', ARGV[2] }, {}, 0
for i = 1, count do
  local id, queue, text, record = ARGV[3 + i], root .. 'queue:' .. ARGV[3 + count + i], ARGV[3 + 2 * count + i], found[2 + i]
  local action, answer = string.sub(actions, i, i), 0
  if action == 'l' and not record then record, answer = text, 2 end
  local token = record and string.match(record, '^%d+')
  if action == 'l' or action == 'r' then
    if record and (text == record or text == '' or string.match(text, '^%d+') == token) then
      local taken = redis.pcall('LREM', queue, '1', record)
      if taken == 1 then
        publish(queue, '-' .. token)
        answer = 1
      end
      -- A queue that has moved to another node may come back with the claim, which must then be found.
      local unreached = found[2 + i] and type(taken) == 'table' and not string.find(taken.err, 'WRONGTYPE', 1, true)
      if unreached then answer = taken.err else removed[#removed + 1] = id end
    end
  elseif record then
    answer = tonumber(token)
  elseif number == latest then
    if action == 'e' then answer = 'COCO_LATE this batch has run before' end
  elseif action == 'e' or redis.pcall('EXISTS', queue) ~= 1 then
    local horizon = last
    answer = nextToken()
    record = whole(answer) .. text
    local length = redis.pcall('RPUSH', queue, record)
    if type(length) == 'table' then
      answer, failed, last = length.err, failed + 1, horizon
    else
      -- The token before it lets a listener tell that it has missed nothing ahead.
      local before = '0'
      if length == 1 then answer = -answer else before = string.match(redis.call('LINDEX', queue, '-2'), '^%d+') or '?' end
      publish(queue, '+' .. before .. ' ' .. record)
      added[#added + 1] = id
      added[#added + 1] = record
    end
  end
  answers[i] = answer
end
-- This does not count as a run, so that a copy reports the same failures.
if failed == count then return answers end
if #removed > 0 then redis.call('HDEL', claims, unpack(removed)) end
if #added > 2 then redis.call('HSET', meta, 'last', whole(last), 'pass:' .. lease, ARGV[2]) else dropPass(lease) end
-- Either of those lets this through on a full server.
redis.call('HSET', claims, unpack(added))

answers[count + 1] = last or 0
for i = 4 + 3 * count, #ARGV do
  local queue = root .. 'queue:' .. ARGV[i]
  local records = redis.pcall('LRANGE', queue, 0, MAX_PEEK)
  answers[#answers + 1] = not records.err and #records <= MAX_PEEK and records or 0
end
return answers
