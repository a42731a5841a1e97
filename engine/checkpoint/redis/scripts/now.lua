-- Included: the server's clock, the only one that every executor shares.
local time = redis.call('TIME')
local nowMs = time[1] * 1000 + math.floor(time[2] / 1000)
