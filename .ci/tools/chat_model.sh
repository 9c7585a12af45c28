# A real chat server for the tests: `transformers serve`, and a model small enough for any CPU.
tools="${EVH_TOOLS:-$HOME/.cache/evh-tools}"
home="$tools/chat-model"
[ -x "$tools/bin/transformers" ] && [ -d "$home/hub" ] && exit 0

python3 -m venv "$home"
"$home/bin/pip" install --quiet torch==2.13.0 'transformers[serving]' requests pillow
HF_HUB_DISABLE_TELEMETRY=1 HF_HUB_CACHE="$home/hub" "$home/bin/python" - <<'PYTHON'
from huggingface_hub import snapshot_download

snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "*.txt", "*.safetensors"])
PYTHON
mkdir -p "$tools/bin"
ln -sf "$home/bin/transformers" "$tools/bin/transformers"
