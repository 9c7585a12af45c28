"""A synthetic stand-in for a model, so that the guides run with no key and no network.

It serves OpenAI's chat API on this machine only, and answers by counting shared words:

- As a ticket router, it picks the line `- QUEUE: description` of the prompt that is most like the ticket.
- As a judge, it fails an answer that has a sentence whose words are mostly absent from the context.
"""

import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def long_words(text):
    return set(re.findall(r"[a-z]{4,}|\d+", text.lower()))


def route(prompt, ticket):
    queues = dict(re.findall(r"^- ([\w-]+): (.*)", prompt, re.MULTILINE))
    return max(queues, key=lambda queue: len(long_words(queues[queue]) & long_words(ticket)), default="unknown")


def judge(answer, context):
    for sentence in re.split(r"(?<=\.) ", answer):
        words = long_words(sentence)
        if len(words - long_words(context)) > len(words) / 2:
            return f"Unsupported: {sentence}\nVERDICT: fail"
    return "Every claim is in the context.\nVERDICT: pass"


def reply_to(messages):
    system, user = messages[0]["content"], messages[-1]["content"]
    judged = dict(re.findall(r"<<<(ANSWER|CONTEXT) \w+>>>\n(.*?)\n<<<END", user, re.DOTALL))
    if "ANSWER" in judged:
        return judge(judged["ANSWER"], judged.get("CONTEXT", judged["ANSWER"]))
    return route(system, user)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = {"role": "assistant", "content": reply_to(request["messages"])}
        body = json.dumps({"model": request["model"], "choices": [{"message": message, "finish_reason": "stop"}]})
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *args):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128  # evh opens many connections at once.


if __name__ == "__main__":
    server = Server(("127.0.0.1", 0), Handler)
    print(f"export OPENAI_BASE_URL=http://127.0.0.1:{server.server_port}/v1 OPENAI_API_KEY=none", flush=True)
    server.serve_forever()
