import { accessReview } from './access-review.ts';
import type { Converter } from './converter.ts';
import { disruptionBudget } from './disruption-budget.ts';
import { topology } from './endpoint-slice.ts';
import { event } from './event.ts';
import { ingress } from './ingress.ts';
import { metrics } from './metrics.ts';
import { signingRequest } from './signing-request.ts';
import { rollback, selector, templateGeneration } from './workloads.ts';

const CONVERTERS = new Map(
  Object.entries({
    accessReview,
    disruptionBudget,
    event,
    ingress,
    metrics,
    rollback,
    selector,
    signingRequest,
    templateGeneration,
    topology,
  }),
);

/** The converter that config/retired.json calls `name`. */
export function converterNamed(name: string): Converter {
  const converter = CONVERTERS.get(name);
  if (converter === undefined) throw new Error(`config/retired.json: there is no converter "${name}"`);
  return converter;
}
