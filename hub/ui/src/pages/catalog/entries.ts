import type { AppId, Schemas } from '../../api/client';
import { toApp, toResource } from '../../links';

type Entry = Schemas['CatalogEntry'];
type Dependency = Schemas['Dependency'];

export const toEntry = (entry: Entry) => (entry.kind === 'app' ? toApp : toResource)(entry);
export const toNeed = (need: Dependency) => (need.component ? toApp : toResource)(need);

/** In full only if it is in another environment. */
export function nameFrom(here: Omit<AppId, 'name'>, { tenant, env, name }: AppId): string {
  return tenant === here.tenant && env === here.env ? name : `${tenant}/${env}/${name}`;
}

/** Each other app or resource that some component depends on, once. */
export function needsOf(entry: Entry): Dependency[] {
  const all = entry.kind === 'app' ? entry.components.flatMap((it) => it.dependsOn) : [];
  const byPage = new Map(all.map((need) => [toNeed(need), need]));
  byPage.delete(toEntry(entry));
  return [...byPage.values()];
}
