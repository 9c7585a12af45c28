# The reference filesystem and git servers of the Model Context Protocol, which the tests put behind `evh gate`.
tools="${EVH_TOOLS:-$HOME/.cache/evh-tools}"
mkdir -p "$tools/bin"

if [ ! -x "$tools/bin/mcp-server-filesystem" ]; then
  if ! command -v npm >/dev/null; then
    echo "The filesystem server is installed with npm, which is not on PATH. Install Node.js, then run this again." >&2
    exit 1
  fi
  npm install --silent --no-audit --no-fund --no-update-notifier --ignore-scripts --prefix "$tools/mcp-filesystem" \
    @modelcontextprotocol/server-filesystem@2026.8.31
  ln -sf "$tools/mcp-filesystem/node_modules/.bin/mcp-server-filesystem" "$tools/bin/mcp-server-filesystem"
fi
if [ ! -x "$tools/bin/mcp-server-git" ]; then
  python3 -m venv --clear "$tools/mcp-git"
  "$tools/mcp-git/bin/pip" install -q 'mcp-server-git==2026.10.19'
  ln -sf "$tools/mcp-git/bin/mcp-server-git" "$tools/bin/mcp-server-git"
fi
