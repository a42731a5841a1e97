#!lua flags=allow-oom
-- Gives a name to a checkpoint, unless another has it.
-- KEYS[1]  the names
-- ARGV     name, id
-- Result   the id that has the name
redis.call('HSETNX', KEYS[1], ARGV[1], ARGV[2])
return redis.call('HGET', KEYS[1], ARGV[1])
