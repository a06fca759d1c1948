import {key} from './key.js';

export class Refused extends Error {
  constructor(status, message, code) {
    super(message);
    Object.assign(this, {status, code});
  }
}

export async function call(path, options = {}) {
  const headers = {Authorization: `Bearer ${key.get()}`, 'Content-Type': 'application/json'};
  const response = await fetch(path, {headers, cache: 'no-store', signal: AbortSignal.timeout(15000), ...options});
  if (!response.ok) {
    const body = await response.json().catch(() => ({}));
    throw new Refused(response.status, body.error?.message ?? `The gateway answers with ${response.status}.`, body.error?.code);
  }
  return response;
}

export async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = '', piece; !(piece = await reader.read()).done; ) {
    const lines = (rest + piece.value).split('\n');
    rest = lines.pop();
    yield* lines.filter(line => line.startsWith('data: {')).map(line => JSON.parse(line.slice(6)));
  }
}
