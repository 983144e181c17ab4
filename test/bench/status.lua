-- Sends the file named after `--` as the body of each request, and prints the figures as JSON.
function init(args)
  wrk.body = assert(io.open(args[1])):read("*a")
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format('{"rate": %f, "p99_ms": %f, "max_ms": %f, "errors": %d}',
    summary.requests / summary.duration * 1e6, latency:percentile(99) / 1000, latency.max / 1000,
    errors.connect + errors.read + errors.write + errors.status + errors.timeout))
end
