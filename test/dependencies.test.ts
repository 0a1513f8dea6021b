import { readdirSync, readFileSync } from 'node:fs';
import test from 'ava';

test('a package whose inner files are imported is pinned, since any release may move them', (t) => {
  const { dependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
  const files = readdirSync('src', { recursive: true, encoding: 'utf8' }).filter((file) => file.endsWith('.ts'));
  const source = files.map((file) => readFileSync(`src/${file}`, 'utf8')).join('');
  const reachedInto = Object.keys(dependencies).filter((name) => new RegExp(`'${name}/(?:lib|dist)/`).test(source));
  t.true(reachedInto.includes('undici'));
  for (const name of reachedInto) t.regex(dependencies[name], /^\d+\.\d+\.\d+$/, name);
});

test('the serving layers import only types from node:http, since any other import loads a WebSocket client', (t) => {
  const files = readdirSync('src', { recursive: true, encoding: 'utf8' }).filter((file) => file.endsWith('.ts'));
  const serving = files.filter((file) => /^(webhook|server|proxy|upstream)\//.test(file));
  const importers = (pattern: RegExp) => serving.filter((file) => pattern.test(readFileSync(`src/${file}`, 'utf8')));
  t.notDeepEqual(importers(/^import type [^;]*'node:http';/m), []);
  t.deepEqual(importers(/^import (?!type )[^;]*'node:http';/m), []);
});
