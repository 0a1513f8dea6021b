/** The three ways to get the program, each built in a scratch folder and then put to work. */
import { execFile } from 'node:child_process';
import {
  chmodSync,
  chownSync,
  copyFileSync,
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
} from 'node:fs';
import { basename, join, resolve } from 'node:path';
import { promisify } from 'node:util';
import type { ExecutionContext } from 'ava';
import { CURRENT_VERSION, findBinary } from '../../scripts/cluster/binaries.ts';
import { startProcess } from '../../scripts/cluster/process.ts';
import { stopAtEnd } from '../support/cluster-teardown.ts';
import { Client, kubeconfigFor, sharedCluster, temporaryDirectory, test } from '../support/cluster.ts';
import { doesTheMainJob, listening } from '../support/main-job.ts';

/** Without what `npm test` adds: the checkout's own tools must not stand in for missing ones, nor its git settings apply. */
const BUILD_ENV = {
  ...Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^(GIT_|npm_(package|lifecycle|config_local_prefix))/.test(name)),
  ),
  PATH: process.env['PATH']?.replace(/[^:]*node_modules\/\.bin:/g, ''),
  npm_config_prefer_offline: 'true',
  npm_config_audit: 'false',
  npm_config_fund: 'false',
};

const shell = async (cwd: string, command: string) =>
  (await promisify(execFile)('/bin/sh', ['-c', command], { cwd, env: BUILD_ENV })).stdout;

const meaningfulLines = (file: string) => readFileSync(file, 'utf8').match(/^[^#\n].*/gm)!;

/** What a clone would have, with the edits that are not committed yet. */
function copyOfWorkingTree() {
  const folder = temporaryDirectory();
  const ignored = new Set(['.git', 'node_modules', 'dist']);
  for (const name of readdirSync('.').filter((each) => !ignored.has(each))) {
    cpSync(name, join(folder, name), { recursive: true });
  }
  return folder;
}

/** Starts the program with every kind of input that needs a file or a library of the installation. */
async function putToWork(
  t: ExecutionContext,
  [program, ...args]: string[],
  home: string,
  env: { [name: string]: string },
) {
  const cluster = await sharedCluster();
  for (const file of [kubeconfigFor(cluster, cluster.adminUser), 'config/example.yaml']) {
    copyFileSync(file, join(home, basename(file)));
    chmodSync(join(home, basename(file)), 0o644);
  }
  const flags = [
    '--kubeconfig=kubeconfig',
    '--config=example.yaml',
    '--listen=127.0.0.1:0',
    '--admin-listen=127.0.0.1:0',
  ];
  const proxy = stopAtEnd(startProcess(program!, [...args, ...flags], { cwd: home, env }));
  const { address, admin } = await listening(proxy);
  const ca = readFileSync(join(env['KUBE_SKEW_PROXY_STATE_DIR']!, 'ca.crt'), 'utf8');
  await doesTheMainJob(t, cluster, new Client({ url: address, ca }, cluster.adminUser));
  t.is((await new Client({ url: admin! }).get('/metrics')).status, 200);
  t.is(await proxy.stop('SIGTERM'), 0);
}

async function installAndUse(t: ExecutionContext, source: string) {
  const home = temporaryDirectory();
  await shell(home, `echo {} > package.json && npm install '${source}'`);
  const program = join(home, 'node_modules/.bin/kube-skew-proxy');
  await putToWork(t, [program], home, { PATH: BUILD_ENV.PATH!, KUBE_SKEW_PROXY_STATE_DIR: join(home, 'state') });
  const server = await findBinary(`kube-apiserver ${CURRENT_VERSION}`);
  t.regex(await shell(home, `'${program}' inspect '${server}' 2>&1 || true`), /k8s\.io\/api (v0\.|\(devel\))/);
}

test.serial('installed from npm pack, it does the main job', async (t) => {
  const tree = copyOfWorkingTree();
  symlinkSync(resolve('node_modules'), join(tree, 'node_modules'));
  const archive = (await shell(tree, 'npm pack --silent')).trim().split('\n').at(-1)!;
  await installAndUse(t, join(tree, archive));
});

test.serial('installed from a git URL, it does the main job', async (t) => {
  const tree = copyOfWorkingTree();
  const author = '-c user.name=test -c user.email=test@example.com -c commit.gpgsign=false';
  await shell(tree, `git init -q && git add -A && git ${author} commit -qm snapshot`);
  await installAndUse(t, `git+file://${tree}`);
});

/** Follows the Dockerfile with a folder for each stage, and this machine's Node for the base image. */
async function buildImage() {
  const context = new Set(meaningfulLines('.dockerignore').map((line) => line.replace(/^!/, '')));
  const stages = new Map<string | undefined, string>();
  const image = { root: '', workdir: '', user: '', entrypoint: [] as string[], env: {} as Record<string, string> };
  for (const line of meaningfulLines('Dockerfile')) {
    const [instruction, ...words] = line.split(' ') as [string, string, ...string[]];
    if (instruction === 'FROM') stages.set(words[2], (image.root = temporaryDirectory()));
    else if (instruction === 'WORKDIR') mkdirSync((image.workdir = join(image.root, words[0])), { recursive: true });
    else if (instruction === 'RUN') await shell(image.workdir, words.join(' '));
    else if (instruction === 'ENV') Object.assign(image.env, Object.fromEntries([words[0].split(/=(.*)/)]));
    else if (instruction === 'USER') image.user = words[0];
    else if (instruction === 'ENTRYPOINT') image.entrypoint = JSON.parse(words.join(' '));
    else if (instruction === 'COPY') {
      const stage = words[0].startsWith('--from=') ? stages.get(words.shift()!.slice('--from='.length))! : undefined;
      const target = words.pop()!;
      for (const source of words) {
        if (stage === undefined && !context.has(source)) throw new Error(`.dockerignore leaves out ${source}`);
        const destination = join(image.workdir, target, target.endsWith('/') ? basename(source) : '');
        cpSync(join(stage ?? '.', source), destination, { recursive: true, verbatimSymlinks: true });
      }
    } else throw new Error(`this test cannot follow: ${line}`);
  }
  return image;
}

test.serial("the Dockerfile's steps give a program that does the main job without root", async (t) => {
  const { root, workdir, user, entrypoint, env } = await buildImage();
  t.false(existsSync(join(workdir, 'node_modules/typescript')));
  const [uid, gid] = user.split(':').map(Number) as [number, number];
  t.true(uid > 0 && gid > 0);

  // This Node may be in root's home, where another user cannot reach it.
  const command = [join(root, entrypoint[0]!), join(root, entrypoint[1]!)];
  copyFileSync(process.execPath, command[0]!);
  const state = join(root, env['KUBE_SKEW_PROXY_STATE_DIR']!);
  mkdirSync(state, { recursive: true });
  if (process.getuid?.() === 0) {
    // Everything else stays root's, and so is read-only to the program.
    chmodSync(root, 0o755);
    chownSync(state, uid, gid);
    command.unshift('setpriv', `--reuid=${uid}`, `--regid=${gid}`, '--clear-groups');
  }
  // Some builds of Node find their libraries by their own path.
  const LD_LIBRARY_PATH = join(process.execPath, '../../lib');
  await putToWork(t, command, workdir, {
    ...env,
    LD_LIBRARY_PATH,
    PATH: '/usr/bin:/bin',
    KUBE_SKEW_PROXY_STATE_DIR: state,
  });
  t.not(statSync(join(state, 'ca.crt')).uid, 0);
});
