import {SECRET, toolSettings} from './tools.js';

const QUESTION = 'What is the capital of France?';
const forShell = text => text.replaceAll("'", "'\\''");
const quoted = JSON.stringify;  // which is a string of Python too

// For each task: its path, its body, and the lines for OpenAI's client, or none where that has no method for it.
const TASKS = {
  chat: [
    '/v1/chat/completions',
    {messages: [{role: 'user', content: QUESTION}]},
    name => `answer = client.chat.completions.create(
    model=${name},
    messages=[{"role": "user", "content": "${QUESTION}"}],
)
print(answer.choices[0].message.content)`,
  ],
  completion: [
    '/v1/completions',
    {prompt: 'The capital of France is', max_tokens: 16},
    name => `answer = client.completions.create(model=${name}, prompt="The capital of France is", max_tokens=16)
print(answer.choices[0].text)`,
  ],
  embedding: [
    '/v1/embeddings',
    {input: [QUESTION]},
    name => `answer = client.embeddings.create(model=${name}, input=["${QUESTION}"])
print(answer.data[0].embedding[:8])`,
  ],
  rerank: ['/v1/rerank', {query: QUESTION, documents: ['Paris is the capital.', 'Bread needs yeast.']}],
  classify: ['/classify', {input: 'This is a fine day.'}],
  transcription: [
    '/v1/audio/transcriptions',
    null,
    name => `with open("speech.wav", "rb") as sound:
    print(client.audio.transcriptions.create(model=${name}, file=sound).text)`,
  ],
};

export function snippets(model, key) {
  const [path, fields, lines] = TASKS[model.task] ?? TASKS.chat, body = {model: model.name, ...fields};
  const url = location.origin + path;
  const data = fields
    ? `-H 'Content-Type: application/json' \\\n  -d '${forShell(JSON.stringify(body))}'`
    : `--form-string 'model=${forShell(model.name)}' -F file=@speech.wav`;
  const call = lines?.(quoted(model.name)) ?? `print(client.post("${url}", body=${JSON.stringify(body)}, cast_to=object))`;
  const client = `from openai import OpenAI  # pip install openai\n\nclient = OpenAI(base_url="${location.origin}/v1", api_key=`;
  return [
    {title: 'curl', text: `curl '${url}' \\\n  -H 'Authorization: Bearer ${SECRET}' \\\n  ${data}`, secret: forShell(key)},
    {title: 'Python', text: `${client}${SECRET})\n${call}`, secret: quoted(key)},
    ...toolSettings(model, key),
  ];
}
