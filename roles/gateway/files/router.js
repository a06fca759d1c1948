// Sends a request to the model that it names.
import body from 'body.js';
import lookup from 'lookup.js';
import replies from 'replies.js';
import usage from 'usage.js';
import users from 'users.js';

const fs = require('fs');

const PATIENCE_MS = 20000;  // for a model that is down, unless a run has said that it restarts
const ROUNDS = 3;  // nginx allows a request ten redirects
const TAKEN = 409;  // another model has the port. The run that would tell us the new one may have been killed
const PROBE = '/var/cache/gpulab-gateway/bodies/probe';

function describe(model) {
    const ours = {max_model_len: model.context, features: model.features};
    return Object.assign({id: model.name, object: 'model', created: 0, owned_by: 'gpulab'}, ours);
}

// Someone else's model gets the same answer as one that does not exist.
function allowed(r, name) {
    const model = typeof name === 'string' && users.mayUse(r, name) ? lookup.model(name) : null;
    if (!model) {
        const what = typeof name === 'string' ? `There is no model ${JSON.stringify(name)}.` : 'The request names no model.';
        replies.refuse(r, 404, 'model_not_found', `${what} /v1/models lists them.`);
    }
    return model;
}

function models(r) {
    const name = r.uri.slice('/v1/models/'.length), model = name && allowed(r, name);
    if (!name) {
        replies.send(r, 200, {object: 'list', data: lookup.models().filter(one => users.mayUse(r, one.name)).map(describe)});
    } else if (model) {
        replies.send(r, 200, describe(model));
    }
}

function route(r) {
    body.inspect(r, (found, content) => {
        const model = allowed(r, found.model);
        if (!model) {
            return;
        }
        r.variables.model = model.digest;
        r.variables.model_name = model.name;
        r.variables.target = usage.prepare(r, model, found, content) ? '@model_asked_for_usage' : '@model';
        if (!model.may_sleep) {
            return send(r, model.digest);
        }
        r.subrequest('/.loaded', {method: 'GET', args: model.digest}, reply => {
            const label = reply.status === 200 ? reply.responseText : '';
            send(r, model.labels.includes(label) ? `${model.digest}-${label}` : model.digest);
        });
    }, message => replies.refuse(r, 400, 'invalid_json', message));
}

function send(r, upstream) {
    r.variables.upstream = `m${upstream}`;
    r.internalRedirect(r.variables.target);
}

// Whether the disk lacks room for this body. njs cannot ask, so it tries. The file is gone before it is written out.
function diskIsFull(r) {
    const path = `${PROBE}-${process.pid}`, piece = Buffer.alloc(262144);
    try {
        for (let left = Number(r.variables.content_length) || 4 * piece.length; left > 0; left -= piece.length) {
            fs.appendFileSync(path, piece);
        }
        return '';
    } catch (error) {
        return '1';
    } finally {
        try {
            fs.unlinkSync(path);
        } catch (error) {}
    }
}

// The time until which a run expects this backend to be down.
function deadline(label) {
    try {
        return fs.statSync(`/run/gpulab-gateway/${label}.restart`).mtimeMs;
    } catch (error) {
        return 0;
    }
}

function restarts(r) {
    return deadline(r.variables.server_name) > Date.now() ? '1' : '';
}

// No backend has taken the request. It is sent again once one is back.
function wait(r) {
    const model = lookup.modelWithDigest(r.variables.model), rounds = Number(r.variables.rounds), began = Date.now();
    const giveUp = () => replies.refuse(r, 503, 'model_unavailable', 'No host that has this model answers.');
    const expected = () => Math.max.apply(null, model.labels.map(deadline));
    const look = () => r.subrequest('/.check', {method: 'GET'}, reply => {
        const now = Date.now();
        // One that passes the check and still takes no request has a new key, which we get at the end of the run.
        if (reply.status === 204 && (!rounds || now > expected())) {
            send(r, model.digest);
        } else if (now > Math.max(reply.status === TAKEN ? 0 : expected(), began) + PATIENCE_MS) {
            giveUp();
        } else {  // ever more rarely, as each look keeps its memory until the request ends
            setTimeout(look, Math.min(250 + (now - began) / 10, 5000));
        }
    });
    r.variables.rounds = String(rounds + 1);
    rounds < ROUNDS ? look() : giveUp();
}

// llama.cpp gives one name as `id` and all as `aliases`. Older releases leave the commas in `id`.
// Some list a model while they load it, with a `meta` of null.
function listed(text) {
    try {
        const loaded = JSON.parse(text).data.filter(model => model.meta !== null);
        return loaded.reduce((names, model) => names.concat(model.id, model.id.split(','), model.aliases), []);
    } catch (error) {
        return [];
    }
}

// Whether the backend says, right now, that it serves the name that was asked for.
function ask(r, done) {
    const model = lookup.modelWithDigest(r.headersIn['X-Gpulab-Model']);
    r.subrequest('/listing', {method: 'GET'}, reply => {
        const names = reply.status === 200 ? listed(reply.responseText) : [];
        done(reply.status, model && names.includes(model.name), names.length > 0);
    });
}

function check(r) {
    ask(r, (status, serves) => r.return(status === 401 ? 401 : serves ? 204 : 403));
}

function ready(r) {
    ask(r, (_, serves, servesAny) => r.return(serves ? 204 : servesAny ? TAKEN : 503));
}

function backendKey(r) {
    return lookup.backendKey(r.variables.server_name) || '';
}

// nginx evaluates each script that it imports apart from the others, so it imports only this one.
export default {
    models, route, wait, restarts, ready, check, backendKey, diskIsFull,
    count: usage.count,
    user: users.name,
    maxRequests: users.maxRequests,
    requestsPerMinute: users.requestsPerMinute,
    userAsHeader: users.asHeader,
    unauthorized: users.unauthorized,
};
