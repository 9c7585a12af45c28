# actionlint, which checks the GitHub workflows, from conda-forge.
tools="${EVH_TOOLS:-$HOME/.cache/evh-tools}"
mkdir -p "$tools/bin"

if [ ! -x "$tools/bin/actionlint" ]; then
  if ! command -v micromamba >/dev/null; then
    echo "actionlint is installed with micromamba, which is not on PATH. Install micromamba, then run this again." >&2
    exit 1
  fi
  rm -rf "$tools/actionlint"
  micromamba create -q -y -p "$tools/actionlint" -c conda-forge actionlint
  test -x "$tools/actionlint/bin/actionlint"
  ln -sf "$tools/actionlint/bin/actionlint" "$tools/bin/actionlint"
fi
