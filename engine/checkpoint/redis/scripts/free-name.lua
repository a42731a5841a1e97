#!lua flags=allow-oom
-- Frees a name, if it still belongs to this checkpoint.
-- KEYS[1]  the names
-- ARGV     name, id
-- Result   1 if it did, else 0
if redis.call('HGET', KEYS[1], ARGV[1]) ~= ARGV[2] then return 0 end
return redis.call('HDEL', KEYS[1], ARGV[1])
