import test from 'ava';
import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { flagReference } from '../../scripts/flag-reference.ts';
import { SERVE } from '../../src/cli/commands.ts';
import { CommandLine } from '../../src/cli/flags.ts';
import { readOptions } from '../../src/cli/options.ts';
import { temporaryDirectory } from '../support/cluster-teardown.ts';
import { runProgram } from '../support/proxy.ts';

function read(args: string, variables = {}) {
  const environment = { KUBECONFIG: 'kubeconfig', HOME: '/nowhere', ...variables };
  return readOptions(new CommandLine(SERVE, args.split(' ').filter(Boolean), environment), environment);
}

test('the defaults', (t) => {
  t.like(read(''), {
    listen: { scheme: 'https', host: '127.0.0.1', port: 6553 },
    identity: 'token',
    stateDir: '/nowhere/.local/state/kube-skew-proxy',
    adminListen: undefined,
    observe: false,
  });
  t.is(read('', { KUBECONFIG: '', KUBERNETES_SERVICE_HOST: 'a' }).kubeconfig, undefined);
  t.is(read('', { STATE_DIRECTORY: '/var/lib/a:/var/lib/b' }).stateDir, '/var/lib/a');
  t.throws(() => read('', { KUBECONFIG: '' }), { message: /no API server is known/ });
});

test('variables stand in for flags, and flags win', (t) => {
  const variables = {
    KUBE_SKEW_PROXY_UPSTREAM: 'https://a:1, https://b:2',
    KUBE_SKEW_PROXY_OBSERVE: 'true',
    KUBE_SKEW_PROXY_ASSUME_CLIENT_VERSION: '1.20',
    KUBE_SKEW_PROXY_PORT: 'tcp://10.96.0.9:443',
  };
  t.like(read('', variables), { upstreams: ['https://a:1', 'https://b:2'], observe: true, assumedRelease: 20 });
  t.like(read('--observe=false --upstream https://c:3', variables), { upstreams: ['https://c:3'], observe: false });
  t.throws(() => read('', { KUBE_SKEW_PROXY_OBSERVE: 'yes' }), {
    message: /^KUBE_SKEW_PROXY_OBSERVE: "yes" is neither/,
  });
});

const FAULTS = {
  '--listen http://0.0.0.0:80': /loopback only/,
  '--listen http://:80': /loopback only/,
  '--listen http://127.0.0.1.example.com:80': /loopback only/,
  '--listen 6553': /not HOST:PORT/,
  '--listen a:70000': /not HOST:PORT/,
  [`--listen unix:/${'a'.repeat(120)}`]: /bytes at most/,
  '--listen unix:/a --write-kubeconfig b': /cannot point at a Unix socket/,
  '--listen http://127.0.0.1:1 --client-ca-file a': /needs a TLS listener/,
  '--trust-loopback': /needs --identity own/,
  '--trust-loopback --identity own --listen :6553': /on a loopback address/,
  '--identity impersonate': /needs --client-ca-file/,
  '--identity impersonate --client-ca-file a --write-service-account b': /may impersonate/,
  '--identity front-proxy --client-ca-file a': /needs --proxy-client-cert-file/,
  '--tls-cert-file a': /go together/,
  '--upstream https://user:password@a': /^(?!.*password).*must be a URL/,
  '--config --observe': /--config needs a value/,
  '--constructor': /unknown flag/,
  '--shutdown-timeout soon': /not a number of seconds/,
  '--write-kubeconfig ./kubeconfig': /would overwrite kubeconfig/,
  '--write-service-account /var/run/secrets/kubernetes.io/serviceaccount/': /would overwrite the service account/,
};

for (const [args, message] of Object.entries(FAULTS)) {
  test(`refused: ${args.slice(0, 80)}`, (t) => void t.throws(() => read(args), { name: 'UsageError', message }));
}

test('--write-kubeconfig does not reach the --kubeconfig through a link', (t) => {
  const [file, link] = ['file', 'link'].map((name) => join(temporaryDirectory(), name));
  writeFileSync(file, '');
  symlinkSync(file, link);
  t.throws(() => read(`--write-kubeconfig ${file}`, { KUBECONFIG: `other:${link}` }), { message: /would overwrite/ });
  t.throws(() => read(`--kubeconfig ${link} --write-kubeconfig ${file}`), { message: /would overwrite/ });
});

test('the program reports every problem at once, with no stack trace', async (t) => {
  const { code, stderr } = await runProgram([
    '--kubeconfig=a',
    '--identity=root',
    '--lisen=x',
    '--assume-client-version=2',
  ]);
  t.is(code, 2);
  t.deepEqual(stderr.split('\n'), [
    'unknown flag --lisen',
    '--identity: "root" is not one of token, own, front-proxy, impersonate',
    '--assume-client-version: "2" is not a Kubernetes release such as 1.15',
    'See kube-skew-proxy --help.',
    '',
  ]);
});

test('a file that is missing is named, with no stack trace', async (t) => {
  const missing = join(temporaryDirectory(), 'missing');
  const result = await runProgram([`--kubeconfig=${missing}`, '--listen=http://127.0.0.1:0']);
  t.like(result, { code: 1, stderr: `${missing}: no such file\n` });
});

test('docs/flags.md is what --help prints', async (t) => {
  const page = readFileSync(new URL('../../docs/flags.md', import.meta.url), 'utf8');
  t.is(page, flagReference(), 'run: npx tsx scripts/flag-reference.ts');
  const { code, stdout } = await runProgram(['--help']);
  t.is(code, 0);
  t.true(page.includes(`\`\`\`text\n${stdout}\`\`\``));
});
