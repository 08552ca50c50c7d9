-- Has wrk post each line of a file once, and exit when all are answered. Run it with one thread.
-- It prints "started" and "done", which the caller times.

local requests, sent, allowed, answered = {}, 0, 0, 0

local function say(line)
  print(line)
  io.stdout:flush()
end

function init(arguments)
  for body in io.lines(arguments[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, { ["Content-Type"] = "application/json" }, body)
  end
  say("started")
end

-- wrk has no limit on requests, so once every line has its turn, a connection waits for an hour.
function delay()
  allowed = allowed + 1
  return allowed <= #requests and 0 or 3600000
end

-- It goes round, because wrk takes one request to check it, and does not send that one.
function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end

function response(status)
  answered = answered + 1
  if status ~= 200 then
    say("it answered " .. status)
    os.exit(1)
  elseif answered == #requests then
    say("done")
    os.exit(0)
  end
end
