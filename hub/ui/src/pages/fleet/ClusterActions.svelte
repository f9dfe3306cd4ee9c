<script lang="ts">
  import { api, ok, type Schemas } from '../../api/client';
  import { href } from '../../links';
  import Ask from '../../parts/Ask.svelte';
  import Confirm from '../../parts/Confirm.svelte';
  import Field from '../../parts/Field.svelte';
  import { route } from '../../state/route.svelte';
  import Enrol from './Enrol.svelte';

  import { readLabels, writeLabels } from './labels';

  const { cluster }: { cluster: Schemas['ClusterView'] } = $props();
  const params = $derived({ path: { cluster: cluster.name } });

  function relabel(field: (name: string) => string) {
    const dropped = Object.fromEntries(Object.keys(cluster.labels).map((key) => [key, null]));
    const body = { labels: { ...dropped, ...readLabels(field('labels')) } };
    const query = { force: Boolean(field('force')) };
    return ok(api.PATCH('/api/v1/clusters/{cluster}', { params: { ...params, query }, body }));
  }

  const post = (verb: 'cordon' | 'uncordon' | 'drain') => () =>
    ok(api.POST(`/api/v1/clusters/{cluster}/${verb}`, { params }));

  function forget(field: (name: string) => string) {
    const query = { force: Boolean(field('force')) };
    return ok(api.DELETE('/api/v1/clusters/{cluster}', { params: { ...params, query } }));
  }
</script>

<Ask label="Edit labels" verb="Save" act={relabel}>
  <Field
    label="Labels"
    name="labels"
    value={writeLabels(cluster.labels)}
    hint="Apps that choose clusters by label arrive at once, and leave once they are healthy elsewhere."
  />
  <label class="flex gap-2">
    <input type="checkbox" name="force" />Even if an app loses its last cluster or a volume
  </label>
</Ask>
{#if cluster.cordon}
  <Ask label="Uncordon" act={post('uncordon')}><p>{cluster.name} will take new apps again.</p></Ask>
{:else}
  <Ask label="Cordon" act={post('cordon')}>
    <p>{cluster.name} will keep its apps and take no new ones.</p>
  </Ask>
{/if}
{#if !cluster.cordon || cluster.cordon.stage === 'cordoned'}
  <Ask label="Drain" act={post('drain')}>
    <p>Every app that can run elsewhere will leave {cluster.name}.</p>
  </Ask>
{/if}
<Ask
  label="Delete"
  title="Delete {cluster.name}"
  kind="danger"
  act={forget}
  then={() => route.go(href(['fleet']))}
>
  <p>The hub revokes the cluster's agents and forgets it. Its workloads keep running.</p>
  <label class="flex gap-2"><input type="checkbox" name="force" />Even if it has apps</label>
  <Confirm name={cluster.name} />
</Ask>
<Enrol cluster={cluster.name} />
