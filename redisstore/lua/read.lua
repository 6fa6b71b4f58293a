-- Runs commands that only read, at one moment, and on the master wherever the client sends its
-- own reads. ARGV has each command's number of words, and then the words. The last
-- argument is for the scripts that publish.
local replies, i = {}, 1
while i < #ARGV do
  replies[#replies + 1] = redis.call(unpack(ARGV, i + 1, i + ARGV[i]))
  i = i + ARGV[i] + 1
end
return replies
