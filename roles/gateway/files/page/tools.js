// Settings to paste for coding agents and chat programs. `SECRET` stands for the key.
export const SECRET = '\0';
const inQuotes = text => `'${text.replaceAll("'", "'\\''")}'`;
const LONGEST_ANSWER = 16384;

export function toolSettings({name, task, features, context}, key) {
  if (task !== 'chat') {
    return [];
  }
  const address = location.origin, limit = context && {context, output: Math.min(context >> 2, LONGEST_ANSWER)};
  const agents = [claudeCode, codex, openCode].map(tool => tool(address, name, limit, features, key));
  return [...features.includes('tools') ? agents : [], openWebUi(address, key)];
}

function claudeCode(address, name, limit, features, key) {
  const lines = [
    `ANTHROPIC_BASE_URL=${inQuotes(address)}`,
    `ANTHROPIC_AUTH_TOKEN=${SECRET}`,
    `ANTHROPIC_MODEL=${inQuotes(name)}`,
    ...['FABLE', 'OPUS', 'SONNET', 'HAIKU'].map(kind => `ANTHROPIC_DEFAULT_${kind}_MODEL=${inQuotes(name)}`),
    ...limit ? [`CLAUDE_CODE_MAX_CONTEXT_TOKENS=${limit.context}`, `CLAUDE_CODE_MAX_OUTPUT_TOKENS=${limit.output}`] : [],
    'CLAUDE_CODE_ATTRIBUTION_HEADER=0',  // that line would defeat the cache of prompts
    'CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1',
  ];
  return {title: 'Claude Code', hint: 'Paste this into a shell, and then run claude there.', text: lines.map(line => `export ${line}`).join('\n'), secret: inQuotes(key)};
}

function codex(address, name, limit, features, key) {
  const lines = [
    `model = ${JSON.stringify(name)}`,
    'model_provider = "lab"',
    ...limit ? [`model_context_window = ${limit.context}`] : [],
    'web_search = "disabled"',
    '',
    '[model_providers.lab]',
    'name = "The lab"',
    `base_url = "${address}/v1"`,
    'wire_api = "responses"',
    `experimental_bearer_token = ${SECRET}`,
  ];
  return {title: 'Codex', hint: 'Save this as ~/.codex/config.toml. If you have that file, put the lines above the bracket at its top, and the others at its end.', text: lines.join('\n'), secret: JSON.stringify(key)};
}

function openCode(address, name, limit, features, key) {
  const pictures = features.includes('images') && {attachment: true, modalities: {input: ['text', 'image'], output: ['text']}};
  const lab = {
    npm: '@ai-sdk/openai-compatible',
    options: {baseURL: `${address}/v1`, apiKey: SECRET},
    models: {[name]: {...limit && {limit}, ...features.includes('reasoning') && {reasoning: true}, ...pictures}},
  };
  // OpenCode would put a variable or a file in the place of these.
  const asJson = value => JSON.stringify(value, null, 2).replace(/\{(?=env:|file:)/g, '\\u007b');
  const text = asJson({model: `lab/${name}`, small_model: `lab/${name}`, provider: {lab}}).replace('"\\u0000"', SECRET);
  return {title: 'OpenCode', hint: 'Save this as ~/.config/opencode/opencode.json.', text, secret: asJson(key)};
}

function openWebUi(address, key) {
  const lines = [`OPENAI_API_BASE_URL=${inQuotes(`${address}/v1`)}`, `OPENAI_API_KEY=${SECRET}`];
  return {title: 'Open WebUI', hint: 'Set these before its first start. Later, enter the same two values under Admin Settings, Connections.', text: lines.map(line => `export ${line}`).join('\n'), secret: inQuotes(key)};
}
