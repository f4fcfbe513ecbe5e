-- HAProxy finds the server name only if a ClientHello fits in one TLS record. This joins the records first.
local HANDSHAKE = 22
local CLIENT_HELLO = 1
local SERVER_NAME = 0
local RECORD_HEADER_BYTES = 5
local MOST_RECORDS = 1024

-- `data` waits until that many bytes have come.
local function read_hello(request)
  local hello = ""
  local offset = 0
  for _ = 1, MOST_RECORDS do
    local header = request:data(offset, RECORD_HEADER_BYTES)
    if not header or #header < RECORD_HEADER_BYTES then return nil end
    local kind, _, length = string.unpack(">BI2I2", header)
    if kind ~= HANDSHAKE or length == 0 then return nil end
    local fragment = request:data(offset + RECORD_HEADER_BYTES, length)
    if not fragment or #fragment < length then return nil end
    hello = hello .. fragment
    offset = offset + RECORD_HEADER_BYTES + length
    if #hello >= 4 and #hello >= 4 + string.unpack(">I3", hello, 2) then return hello end
  end
end

local function server_name(hello)
  local kind, body = string.unpack(">Bs3", hello)
  if kind ~= CLIENT_HELLO then return nil end
  -- The version and the random come first, then the session, the ciphers and the compression methods.
  local _, _, _, _, extensions = string.unpack(">c34s1s2s1s2", body)
  local position = 1
  while position <= #extensions do
    local extension, content
    extension, content, position = string.unpack(">I2s2", extensions, position)
    if extension == SERVER_NAME then
      local _, _, name = string.unpack(">I2Bs2", content)
      return name
    end
  end
end

core.register_action("server_name", { "tcp-req" }, function(txn)
  local is_parsed, name = pcall(server_name, read_hello(txn.req))
  if is_parsed and name and not name:find("%z") then txn:set_var("txn.asked", name) end
end)
