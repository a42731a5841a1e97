#!lua flags=allow-oom
-- Writes a part even when Redis is full. Keys, arguments and result are those of write-part.lua.
-- @include write-part.lua
