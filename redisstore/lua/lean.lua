-- Stands in for state.lua, whose functions Redis would build anew on every run. This open writes
-- nothing: where the other has work to do, it has the sender run the script with that one.
local function open()
  local problem, stranger = look()
  return problem or (stranger or now >= due) and redis.error_reply('COCO_STALE the records need upkeep')
end

