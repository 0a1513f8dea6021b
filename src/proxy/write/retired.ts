import { withValue } from '../../api/json.ts';
import { apiVersionOf } from '../../api/request.ts';
import { StatusError } from '../../api/status.ts';
import { decodeObject, encodeObject, encodingOf, MEDIA_TYPES, withoutUnnamedFields } from '../../codec/encoding.ts';
import type { Conversion } from '../../shims/conversion.ts';
import type { Outgoing } from '../answer.ts';
import type { Call } from '../call.ts';

/** A delete on a retired version, with that version's default made explicit. */
export function translatedDelete(call: Call, translation: Conversion, body: Buffer): Outgoing {
  const encoding = encodingOf(call.incoming.headers['content-type']);
  if (body.length > 0 && encoding === undefined)
    throw new StatusError(415, 'cannot read these DeleteOptions: send JSON');
  const release = call.client.release ?? call.serverRelease;
  const sent = body.length > 0 && encoding ? withoutUnnamedFields(decodeObject(body, encoding, release)) : undefined;
  const options = translation.deleteOptions(sent, new URLSearchParams(call.request.query)) ?? sent;
  if (options === undefined) return {};
  const named = { ...options, kind: 'DeleteOptions', apiVersion: 'meta.k8s.io/v1' };
  return { contentType: MEDIA_TYPES.json, body: encodeObject(named, 'json', call.serverRelease) };
}

/** An apply owns exactly the fields that it names, so only its version may change: no default, no new shape. */
export function translatedApply(call: Call, translation: Conversion, body: Buffer): Outgoing {
  const served = apiVersionOf(translation.target);
  if (translation.reshapes) {
    throw new StatusError(422, `server-side apply cannot be translated for this kind: apply it as ${served}`, {
      field: 'apiVersion',
    });
  }
  const sent = decodeObject(body, 'yaml', call.serverRelease);
  const named = sent['apiVersion'] === apiVersionOf(call.request) ? withValue(sent, ['apiVersion'], served) : sent;
  return { body: encodeObject(named, 'json', call.serverRelease) };
}
