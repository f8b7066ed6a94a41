-- One step of an undo: some keys, and the records of them in the marker, with nothing in between.
--
-- KEYS: the marker, and then the keys.
-- ARGV: "write" or "try"; the length that the marker must have; its Begin and End records; a patch for each key.
-- In a cluster KEYS has the marker alone, and ARGV ends in each key with a name for scratch work in its slot.
-- A patch is a run of strings, each after its length: see patch.go. One that may be absent starts with "=" if it is not.
-- The reply: the marker's length, the values of the counters that were met, the number of stream entries that were
-- redelivered, and a status or an error for each key.

if redis.replicate_commands then redis.replicate_commands() end
local call = redis.call
local marker, scratch, writing = KEYS[1], KEYS[1] .. ':scratch', ARGV[1] == 'write'
local DONE, KEPT, EXISTS, UNKNOWN, UNREAD, BESIDE, LEFT, GONE = 0, 1, 2, 3, 4, 5, 6, 7

local patch, at
local function text()
  local size, start = struct.unpack('>I4', patch, at)
  at = start + size
  return string.sub(patch, start, at - 1)
end
local function number() return tonumber(text()) end
local function optional()
  local value = text()
  return value ~= '' and string.sub(value, 2)
end
local function texts()
  local all = {}
  for i = 1, number() do all[i] = text() end
  return all
end
local function failed(reply) return type(reply) == 'table' and reply.err end
local function inBulk(command, key, items)
  for first = 1, #items, 1000 do call(command, key, unpack(items, first, math.min(first + 999, #items))) end
end

-- notes has a record for each counter of the present key that the application has started again.
local notes
local function note(head, live)
  if head ~= '' and live and string.match(live, '^%d+$') then notes[#notes + 1] = head .. struct.pack('>I8', tonumber(live)) end
end

-- decide says what to do with one value. What differs from the AOF's was written since, and is only ever added to.
local function decide(live, had, want, way, read)
  local function same(a, b) return a == b or a and b and read(a) == read(b) end
  if same(live, had) then return 'set' end
  if live and way ~= 'assign' and way ~= 'unknown' then return way end
  if same(live, want) then return 'same' end
  return live and way == 'unknown' and tonumber(live) and 'unknown' or 'keep'
end

local function expiryOf(key)
  local exact = redis.pcall('PEXPIRETIME', key)
  if not failed(exact) then return math.max(exact, 0), 0 end
  local ttl, now = call('PTTL', key), call('TIME')
  return ttl < 0 and 0 or now[1] * 1000 + now[2] / 1000 + ttl, ttl < 0 and 0 or 1000
end

local verbs = {}

-- staged gives its name to a huge key that has been built under another.
function verbs.staged(key, kind, write)
  if kind ~= 'none' then return EXISTS end
  if write then
    call('RENAME', text(), key)
    call('PERSIST', key)
  end
  return DONE
end

-- whole replaces a key that has not changed since rdbtool looked at it.
function verbs.whole(key, kind, write)
  local seen, payload = text(), text()
  if seen ~= (kind == 'none' and '' or redis.sha1hex(call('DUMP', key))) then return UNKNOWN end
  if write and payload == '' then
    call('UNLINK', key)
  elseif write then
    call('RESTORE', key, 0, payload, 'REPLACE')
  end
  return DONE
end

function verbs.same() return DONE end
function verbs.keep() return KEPT end

local joins = {}
function joins.add(key, _, _, amount) return not failed(redis.pcall('INCRBY', key, amount)) end
function joins.prepend(key, live, had, front)
  return string.sub(live, 1, #had) == had and call('SET', key, front .. live, 'KEEPTTL')
end
function joins.unite(key, _, _, sketch)
  call('SET', scratch, sketch)
  local joined = not failed(redis.pcall('PFMERGE', key, scratch))
  call('UNLINK', scratch)
  return joined
end
function joins.bits(key, _, _, bits)
  call('SET', scratch, bits)
  call('BITOP', 'OR', scratch, scratch, key)
  call('SET', key, call('GET', scratch), 'KEEPTTL')
  return call('UNLINK', scratch)
end

function verbs.string(key, _, write)
  local had, want, way, amount, head = optional(), optional(), text(), text(), text()
  local live = call('GET', key)
  local action = decide(live, had, want, way, tostring)
  note(head, live)
  if action == 'unknown' then return UNKNOWN end
  if write and action == 'set' then
    if want then call('SET', key, want, 'KEEPTTL') else call('UNLINK', key) end
  elseif action == 'keep' or write and joins[action] and not joins[action](key, live, had or '', amount) then
    return KEPT
  end
  return DONE
end

-- Each kind of collection reads, writes and adds to one element. A sum is written as a plain value too, so that
-- an undo which reads it in the AOF does not add to it again.
local hash = {read = tostring, get = 'HGET', remove = 'HDEL'}
function hash.set(key, name, value) return call('HSET', key, name, value) end
function hash.add(key, name, amount)
  return not failed(redis.pcall('HINCRBY', key, name, amount)) and hash.set(key, name, call('HGET', key, name))
end
local zset = {read = tonumber, get = 'ZSCORE', remove = 'ZREM'}
function zset.set(key, name, score) return call('ZADD', key, score, name) end
function zset.add(key, name, amount, live)
  local sum = tonumber(live) + tonumber(amount)
  return sum == sum and zset.set(key, name, string.format('%.17g', sum))
end
local set = {read = tostring, get = 'SISMEMBER', remove = 'SREM'}
function set.set(key, name) return call('SADD', key, name) end

local function fieldExpiry(key, name)
  local reply = redis.pcall('HPEXPIRETIME', key, 'FIELDS', 1, name)
  return failed(reply) and 0 or math.max(reply[1], 0)
end

local function elements(of)
  return function(key, kind, write, existed)
    -- A hash is deleted whole, where a queue is emptied one element at a time.
    local wasDeleted, status = of == hash and existed and kind == 'none', DONE
    while at <= #patch do
      local name, had, want, way, amount, head = text(), optional(), optional(), text(), text(), text()
      local hadExpiry, wantExpiry, ifGone = number(), text(), text()
      local live = call(of.get, key, name)
      if of == set then live = live == 1 and '' end
      local action = wasDeleted and 'keep' or decide(live, had, want, way, of.read)
      if not live and ifGone ~= '' then action, hadExpiry = ifGone, 0 end
      note(head, live)
      if action == 'unknown' then return UNKNOWN end
      if action == 'keep' then
        status = KEPT
      elseif write and action ~= 'same' and not want then
        call(of.remove, key, name)
      elseif write and action ~= 'same' then
        local expiry = of == hash and fieldExpiry(key, name) or 0
        if action == 'set' then of.set(key, name, want) elseif not of.add(key, name, amount, live) then status = KEPT end
        expiry = expiry == hadExpiry and wantExpiry or string.format('%.0f', expiry)
        if expiry ~= '0' then call('HPEXPIREAT', key, expiry, 'FIELDS', 1, name) end
      end
    end
    return status
  end
end
verbs.hash, verbs.zset, verbs.set = elements(hash), elements(zset), elements(set)

-- remove takes some items out of a list, at their old places if they still stand there. It touches no other item,
-- so a later undo can still follow those.
local function remove(key, places, values)
  local elsewhere = {}
  for i, value in ipairs(values) do
    if call('LINDEX', key, places[i]) == value then call('LSET', key, places[i], scratch) else elsewhere[#elsewhere + 1] = value end
  end
  if #elsewhere < #values then call('LREM', key, #values - #elsewhere, scratch) end
  for _, value in ipairs(elsewhere) do call('LREM', key, 1, value) end
end

local function reversed(items)
  local all = {}
  for i = #items, 1, -1 do all[#all + 1] = items[i] end
  return all
end

local function equalLists(a, b)
  for i = 1, #a do
    if a[i] ~= b[i] then return false end
  end
  return true
end

function verbs.list(key, _, write, existed)
  if not write then return DONE end
  local places, values, front, back, inside = texts(), texts(), texts(), texts(), {}
  while at <= #patch do inside[#inside + 1] = {after = number(), items = texts()} end
  local length, block = call('LLEN', key), #front > 0 and front or back
  if not existed and length == #block and equalLists(block, call('LRANGE', key, 0, -1)) then return DONE end
  local expiry = expiryOf(key)
  remove(key, places, values)
  if #inside > 0 then
    local items, edited, next = call('LRANGE', key, 0, -1), {}, 1
    local function copyUpTo(last)
      for i = next, math.min(last, #items) do edited[#edited + 1], next = items[i], i + 1 end
    end
    for _, run in ipairs(inside) do
      copyUpTo(run.after)
      for _, item in ipairs(run.items) do edited[#edited + 1] = item end
    end
    copyUpTo(#items)
    inBulk('LPUSH', key, reversed(edited))
    call('LTRIM', key, 0, #edited - 1)
  end
  inBulk('LPUSH', key, reversed(front))
  inBulk('RPUSH', key, back)
  if #values > 0 and expiry > 0 then call('PEXPIREAT', key, string.format('%.0f', expiry)) end -- It may have been empty for a moment.
  return DONE
end

-- A stream takes no entry below its last. What its groups are owed goes to its end, and the old stream beside it.
function verbs.stream(key, kind, write)
  if kind == 'none' then return KEPT end
  local choice, groups, owed, total, beside, payload = text(), texts(), number(), number(), text(), text()
  if #groups == 0 and #call('XINFO', 'GROUPS', key) == 0 then owed = 0 end
  if owed > 0 and choice == '' then return UNREAD end
  local left = owed > 0 and choice ~= 'redeliver'
  if left then owed = 0 end
  if write then
    for _, group in ipairs(groups) do redis.pcall('XGROUP', 'CREATE', key, group, '0') end
    for _ = 1, owed do call('XADD', key, '*', unpack(texts())) end
    notes.redelivered = owed
    if owed < total then
      while call('EXISTS', beside) == 1 do beside = beside .. '+' end
      call('RESTORE', beside, 0, payload)
      local ttl = call('PTTL', key)
      if ttl > 0 then call('PEXPIRE', beside, ttl) end
    end
  end
  return left and LEFT or owed < total and BESIDE or DONE
end

function verbs.xdel(key, kind, write)
  if write and kind ~= 'none' then inBulk('XDEL', key, texts()) end
  return DONE
end

-- run returns the status of a key, and the records for it.
local function run(key, packed)
  -- Most keys are simply missing. Their patch is an empty verb, the records, the expiry and a payload.
  if struct.unpack('>I4', packed) == 0 then
    local records, restoredExpiry, payload = struct.unpack('>I4c0I4c0I4c0', packed, 5)
    local reply = redis.pcall('RESTORE', key, restoredExpiry, payload, 'ABSTTL')
    if reply.err and not string.find(reply.err, 'BUSYKEY') then error(reply) end
    return reply.err and EXISTS or DONE, reply.err and '' or records
  end
  patch, at, notes = packed, 1, {}
  local verb, wanted, marks, hadExpiry, wantExpiry = text(), text(), text(), optional(), text()
  local kind, body = call('TYPE', key).ok, at
  if wanted ~= '' and kind ~= 'none' and kind ~= wanted then verb = 'keep' end
  if kind == 'none' and hadExpiry and hadExpiry ~= '0' and hadExpiry ~= wantExpiry and verb ~= 'keep' then return GONE, '' end
  local status = verbs[verb](key, kind, false, hadExpiry)
  if not writing or status == EXISTS or status == UNKNOWN or status == UNREAD then return status, '' end
  local expiry, slack = 0, 0
  if kind ~= 'none' then expiry, slack = expiryOf(key) end
  at, notes = body, {}
  status = verbs[verb](key, kind, true, hadExpiry)
  -- A key has the TTL that the application last gave it, unless that is the one to take back.
  local isNew = kind == 'none' or verb == 'whole'
  if verb ~= 'keep' and (isNew or hadExpiry and hadExpiry ~= wantExpiry and math.abs(expiry - tonumber(hadExpiry)) <= slack) then
    if wantExpiry ~= '0' then call('PEXPIREAT', key, wantExpiry) elseif not isNew then call('PERSIST', key) end
  end
  return status, marks .. table.concat(notes)
end

if call('STRLEN', marker) ~= tonumber(ARGV[2]) then return redis.error_reply('MARKER it has changed') end
if writing then call('APPEND', marker, ARGV[3]) end
local statuses, records, counters, redelivered = {}, {}, {}, 0
local count = #KEYS > 1 and #KEYS - 1 or (#ARGV - 4) / 3
for i = 1, count do
  local key = KEYS[i + 1]
  if not key then key, scratch = ARGV[count + 2 * i + 3], ARGV[count + 2 * i + 4] end
  notes = nil
  local ok, status, done = pcall(run, key, ARGV[i + 4])
  if not ok then
    statuses[i] = type(status) == 'table' and status.err or tostring(status)
    break
  end
  statuses[i], records[i] = status, done
  if notes then counters[#counters + 1], redelivered = table.concat(notes), redelivered + (notes.redelivered or 0) end
end
if writing then call('APPEND', marker, table.concat(records) .. ARGV[4]) end
return {call('STRLEN', marker), table.concat(counters), redelivered, statuses}
