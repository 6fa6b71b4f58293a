-- Removes the record of a run, which is KEYS[1]. The reply is 1 if there was one.
return redis.call('UNLINK', KEYS[1])
