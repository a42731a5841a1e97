#!lua flags=allow-oom
-- Makes one hash of a new checkpoint.
-- KEYS[1]  the hash
-- ARGV[1]  the layout's version
-- Result   1
return redis.call('HSET', KEYS[1], ':layout', ARGV[1])
