-- Each paragraph is the body of a function. A server runs it too, and the results must agree.
local a, b = 1, 2
a, b = b, a
local t, i = {}, 1
i, t[i] = i + 1, 20
return a, b, i, t[1], t[2], ARGV[1] + 0, '0x10' * 1, ' 1e2 ' - 0, -2 ^ 2, 2 ^ -1, 2 ^ 3 ^ 2, not 1 == 2

return 0.1, 1 / 3, 1e15, 1e17, 2 ^ 53, 1 / 0, -1 / 0, 0.1 .. '', 1e15 .. '', 1e100 .. '', 123456789012345 .. '', 5 % -3, -5 % 3, 5.5 % 0.3, 0xff, 3e-5, .5, 010

return tonumber('1e3'), tonumber(''), tonumber('1_0'), tonumber('z', 36), tonumber('0xFF', 16), tonumber('2', 2), tonumber(' 5 '), tonumber('5x'), tonumber('inf'), tonumber('1e999'), tonumber(nil)

local n = 0
local function bump() n = n + 1 end
pcall(function() local x = nil + 1 end)
bump()
local f = 1
local f = function() return f end
local function fact(k) if k == 0 then return 1 end return k * fact(k - 1) end
return n, f(), fact(20)

local fs, out = {}, {}
for i = 1, 3 do fs[i] = function() i = i + 1 return i end end
for x = 0.1, 1, 0.3 do out[#out + 1] = x end
for x = 3, 1, -1 do if x == 1 then break end out[#out + 1] = x end
local k = 0
repeat local done = k > 2 k = k + 1 until done
while true do k = k * 2 if k > 50 then break end end
return fs[1](), fs[1](), fs[3](), k, unpack(out)

local function v(...) return select('#', ...), ... end
return (v(1, 2)), v(), select(-1, v(1, nil, 3)), #{v(nil, nil)}, #{1, nil, 3}, #{1, 2, nil, 4, nil}, v(unpack({1, 2, 3}, 2, 5))

local t, out = {}, {}
for i = 1, 300 do
  t['key' .. i * 7] = i
  t[i * 1000.5] = i
  t[i * 2] = i
  if i % 3 == 0 then t['key' .. (i - 1) * 7] = nil end
end
t[true], t[false], t[0], t[-1] = 1, 2, 3, 4
for k in pairs(t) do out[#out + 1] = tostring(k) end
return table.concat(out, ' '), #t, table.maxn(t)

local t = {}
for i = 1, 20 do t[('a long key of more than thirty-two bytes '):rep(2) .. i] = i end
local out = {}
for _, v in pairs(t) do out[#out + 1] = v end
return unpack(out)

return cjson.encode({id = 1, name = 'a/b"\0\127\n\200', tags = {'x', 'y'}, empty = {}, pi = math.pi, [3] = true, none = cjson.null}),
  cjson.encode({1, nil, 3}), fails(cjson.encode, {[20] = 1}), fails(cjson.encode, 1 / 0), fails(cjson.encode, {type}), cjson.encode(2 ^ 53)

local doc = cjson.decode(' {"user":"ann","n":[1,2.5e3,-0.5,null,{}],"t":"\\u00e9\\ud83d\\ude00\\/\\t", "ok":true,"at":1700000000123,"x":0x1f} ')
doc.ok = nil
doc.added, doc.more = 1, 2
return cjson.encode(doc), doc.n[4] == cjson.null, type(doc.n[4]), fails(cjson.decode, '[1,]'), fails(cjson.decode, '{"a":1} x'), fails(cjson.decode, ''), fails(cjson.decode, '"\\ud83d"')

local t = {}
math.randomseed(0)
for i = 1, 100 do t[i] = {rank = math.random(5), id = i} end
table.sort(t, function(a, b) return a.rank < b.rank end)
local ids, words = {}, {'b', 'a', 'B', 'ab', ''}
for i, e in ipairs(t) do ids[i] = e.id end
table.sort(words)
table.insert(words, 2, 'in')
return table.concat(ids, ','), table.remove(words), table.remove(words, 1), table.concat(words, '|', 2), table.getn(words), fails(table.concat, {{}})

math.randomseed(0)
local a, b, c = math.random(), math.random(10), math.random(-5, 5)
math.randomseed(12345)
return a, b, c, math.random(1e9), math.floor(-1.5), math.max(1, '7', 3), math.fmod(-7, 3), math.log10(1e15), math.log10(1000), math.sqrt(2), math.ldexp(1, 10), math.modf(-2.5)

return string.format('%d %5d %-5d| %05d %+d %x %X %#o %u %c %.3d', 3.9, 42, 42, -42, 1, -1, 255, 8, 7, 65, 5),
  string.format('%f %.2f %10.3e %g %g %g %.0f %.17g %G %%', 1.5, 2.675, 12345.678, 1e20, 0.0001, 100000, 2.5, 0.1, 1e-10),
  string.format('%s %5s|%-5s|%.2s %q %s', 1e15, '\195\169', 'b', 'xyz', 'a"\n\0\r', 1 / 0), fails(string.format, '%d'), fails(string.format, '%y', 1)

local s = 'Hello, World'
return s:sub(-5), s:sub(0), s:sub(5, 2), s:sub(-100, 2), s:upper(), s:lower(), s:reverse(), s:rep(0), s:len(), string.char(0, 255), 'a\065\\' .. [[
x]], s:byte(-2, -1)

local s = 'k1=v1; k2 = (a(b)c); end.'
local out = {}
for k, v in s:gmatch('(%w+)%s*=%s*([^;]+)') do out[#out + 1] = k .. v end
for w in ('a,b,,c'):gmatch('[^,]*') do out[#out + 1] = w end
return table.concat(out, '|'), s:match('%b()'), s:match('^(.-)='), s:find('.', 1, true), s:find('x'), s:match('()k2()'), s:match('%f[%a]%a+%.$'),
  ('abab'):match('(ab)%1'), ('a-]'):match('[]%-]+'), s:match('[%u%d]', -10), fails(s.find, s, '[a'), fails(s.find, s, '(k'), s:find('(v)(%d?)')

return ('abc'):gsub('', '-'), ('abc'):gsub('%w', '%0%0', 2), ('a b'):gsub('(%w) (%w)', '%2 %1%%'), ('aaa'):gsub('^a', 'b'), ('abc'):gsub('b*', 'x'),
  ('$a $b'):gsub('%$(%w)', {a = 1}), ('x y'):gsub('%S', function(c) return c == 'x' and c:upper() end)

local class = {}
class.__index = class
class.__add = function(a, b) return a.n + b end
class.__concat = function() return 'joined' end
class.__eq = function() return true end
class.__lt = function(a, b) return a.n < b.n end
class.__call = function(self, x) return self.n * x end
class.__tostring = function() return 'object' end
class.__newindex = function(t, k, v) rawset(t, k, v * 2) end
function class:get() return self.n end
local a, b = setmetatable({n = 1}, class), setmetatable({n = 2}, class)
a.m = 4
return a:get(), a + 1, 1 .. a, a == b, rawequal(a, b), a < b, a >= b, b(5), a, a.m, getmetatable(a) == class

return fails(function() undefined = 1 end), fails(function() return undefined end), fails(function() return 1 < 'a' end), fails(unpack, {}, 1, 8000),
  select(2, pcall(error, {code = 7})).code, select(2, pcall(error, 'plain', 0)), redis.sha1hex('a'), redis.error_reply('E').err,
  xpcall(function() error({}) end, type)

return bit.band(0xff, -2, 15), bit.bor(1, 2 ^ 31), bit.bxor(5, 3), bit.bnot(0), bit.lshift(1, 33), bit.rshift(-1, 28), bit.arshift(-256, 4),
  bit.rol(0x12345678, 12), bit.ror(1, 1), bit.bswap(0x12345678), bit.tobit(2 ^ 32 + 2.5), bit.tohex(255), bit.tohex(-1, -4)

local packed = cmsgpack.pack({1, -1, -33, 200, -200, 70000, -70000, 2 ^ 40, -2 ^ 40, 1.5, 0.1, 1 / 0, ('s'):rep(40), ('l'):rep(300), true, false, {}, {a = 1, b = {2}, [5] = 3}}, nil, 'x')
local t, none, x = cmsgpack.unpack(packed)
return packed, cmsgpack.pack(t), none, x, fails(cmsgpack.unpack, '\145'), fails(cmsgpack.unpack, '\193')

local format = '>bHi3<lfd!4bIc2sxBc0'
local packed = struct.pack(format, -1, 513, -70000, 2 ^ 40, 1.5, 0.1, 1, 7, 'abc', 'text', 3, 'xyz')
return packed, struct.size('!bdh'), fails(struct.unpack, 'I', 'a'), struct.unpack(format, packed)

local function old(...) return arg.n, arg[2] end
local function none() end
local n, out, escaped = 0, {}
for k, v in next, {5} do n = n + v end
for i = '1', ARGV[1] do n = n + 1 end
for i = 1, 3 do
  local x = i
  out[i] = function() return x end
  if i == 2 then break end
end
pcall(function() local kept = 7 escaped = function() return kept end error('x') end)
local t, z = {}, 0
t.a, t.b, t.c, t.d = 1, 2, 3
n = z > 0 and 1 or n
return n, out[1](), out[2](), escaped(), cjson.encode(t), none() == nil, nil == none(), tostring(-z), fails(function() return 'a' .. none() end),
  fails(function() return #none() end), fails(function() none()() end), fails(function() for i = 1, {} do end end), old(4, 5, 6)

local t = {'b', [1] = 'a', x = 1, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43, 44, 45, 46, 47, 48, 49, 50, 51, 52, 53, 54, 55, 56, 57, 58, 59, 60, 61, 62, 63, 64, 65, 66, 67, 68, 69, 70, 71, 72, 73, 74, 75, 76, 77, 78, 79, 80, 81, 82, 83, 84, 85, 86, 87, 88, 89, 90, 91, 92, 93, 94, 95, 96, 97, 98, 99, 100, 101, 102, 103, 104, 105, 106, 107, 108, 109, 110, 111, 112, 113, 114, 115, 116, 117, 118, 119, 120, 121, 122, 123, 124, 125, 126, 127, 128, 129, 130, 131, 132, 133, 134, 135, 136, 137, 138, 139, 140, 141, 142, 143, 144, 145, 146, 147, 148, 149, 150, 151, 152, 153, 154, 155, 156, 157, 158, 159, 160, 161, 162, 163, 164, 165, 166, 167, 168, 169, 170, 171, 172, 173, 174, 175, 176, 177, 178, 179, 180, 181, 182, 183, 184, 185, 186, 187, 188, 189, 190, 191, 192, 193, 194, 195, 196, 197, 198, 199, 200, 201, 202, 203, 204, 205, 206, 207, 208, 209, 210, 211, 212, 213, 214, 215, 216, 217, 218, 219, 220, 221, 222, 223, 224, 225, 226, 227, 228, 229, 230, 231, 232, 233, 234, 235, 236, 237, 238, 239, 240, 241, 242, 243, 244, 245, 246, 247, 248, 249, 250, 251, 252, 253, 254, 255, 256, 257, 258, 259, 260, 261, 262, 263, 264, 265, 266, 267, 268, 269, 270, 271, 272, 273, 274, 275, 276, 277, 278, 279, 280, 281, 282, 283, 284, 285, 286, 287, 288, 289, 290, 291, 292, 293, 294, 295, 296, 297, 298, 299, y = 2, (unpack({7, 8}))}
local o = setmetatable({}, {__concat = function(a, b) return type(a) .. '+' .. (type(b) == 'table' and 'table' or b) end})
return t[1], #t, t[302], 'a' .. 'b' .. o .. 'c' .. 1, 'a' .. 'b' .. o, o .. o .. o

return 1.1 ^ 10, 0.99 ^ 365, 10 ^ 34, 10 ^ -7, math.pow(-1.7, 9), 3 ^ 40, 0 ^ 0, 2 ^ 0.5

local a = 1
local function f() a = a + 9 return 1 end
local function none() a = a + 1 end
local function upvalue() return a + f() end
local function own(p) return p * (function() p = 7 return 2 end)() end
local late = setmetatable({}, {__index = f})
local seen = {}
for i = 1, 2 do seen[#seen + 1] = i - (function() i = 50 return 1 end)() end
for _, v in ipairs({3}) do seen[3] = v ^ (function() v = 5 return 2 end)() end
repeat local r = 1 until r + (function() r = 2 seen[4] = (seen[4] or 0) + 1 return 0 end)() == 2 or seen[4] == 3
do local upvalue = 1 end
return a + f(), (a) - f(), a * late.x, a / f(), a % (f() + 6), a .. f(), -a + f(), a + 0 + f(), a < f() + 77, a > f() + 88, a <= f() + 94, a >= f() + 104,
  a == f() + 117, a ~= f() + 126, a == none(), (a or 0) + f(), (true and a) + f(), (1 and a) + f(), ("x" and a) + f(), (nil or a) + f(), (false or a) + f(),
  math.max(a, f()), upvalue(), own(1), unpack(seen)

local old, new = {'old', name = 1}, {'new', name = 2}
local t, k, x = old, 1
local function swap(v) t, k = t == old and new or old, k + 1 return v end
local read = t[swap(1)]
t[k] = swap('single')
t[k], x = swap('first'), 2
x, t[k] = 2, swap('second')
t[swap(10)] = 'key'
t.field = swap('field')
local made = {[k] = swap('made')}
t[k], k = swap('before'), 20
k, t[k] = 30, swap('after')
return read, cjson.encode(old), cjson.encode(new), next(made)

local goto, gotos = 1, {goto = 'field', ['goto x'] = [[long goto]]}
function gotos:goto2(goto) return goto end -- goto
local function sum(goto) for goto = 1, 2 do end for _, goto in ipairs({5}) do return goto end end
local object = {goto = function(_, v) return v end}
do local function goto() return 'called' end gotos.result = goto() end
goto = goto + 1
return goto, gotos.goto, gotos['go' .. 'to x'], gotos:goto2(3), sum(), object:goto(4), gotos.result, #'goto', 'a\goto'
