# Phoenix, a real OTLP/HTTP back end, in an environment of its own. `ip` brings up loopback in its network namespace.
tools="${EVH_TOOLS:-$HOME/.cache/evh-tools}"
mkdir -p "$tools/bin"

if ! PATH="$PATH:/usr/sbin:/sbin" command -v ip >/dev/null; then
  as_root=$([ "$(id -u)" = 0 ] || echo sudo)
  $as_root apt-get update -qq
  $as_root apt-get install -y -qq iproute2
fi
if [ ! -x "$tools/bin/phoenix" ]; then
  python3 -m venv --clear "$tools/phoenix"
  "$tools/phoenix/bin/pip" install -q 'arize-phoenix==20.26.1' 'opentelemetry-sdk<1.46'
  ln -sf "$tools/phoenix/bin/phoenix" "$tools/bin/phoenix"
fi
