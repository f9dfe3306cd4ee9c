<!-- @component Gives the command that joins a node: to `cluster`, or to a new one. -->
<script lang="ts">
  import { api, ok } from '../../api/client';
  import Ask from '../../parts/Ask.svelte';
  import Copy from '../../parts/Copy.svelte';
  import Field from '../../parts/Field.svelte';
  import Time from '../../parts/Time.svelte';

  import { readLabels } from './labels';

  const { cluster }: { cluster?: string } = $props();

  async function enrol(field: (name: string) => string) {
    const path = { cluster: cluster ?? field('name') };
    if (!cluster) {
      const body = { name: path.cluster, labels: readLabels(field('labels')) };
      await ok(api.POST('/api/v1/clusters', { body }));
    }
    return ok(api.POST('/api/v1/clusters/{cluster}/join-tokens', { params: { path }, body: {} }));
  }
</script>

<Ask
  label={cluster ? 'Add nodes' : 'Enrol a cluster'}
  verb="Get the command"
  kind="primary"
  act={enrol}
>
  {#if cluster}
    <p>This makes a token with which agents can join {cluster} for an hour.</p>
  {:else}
    <Field label="Name" name="name" required placeholder="aws-east" />
    <Field
      label="Labels"
      name="labels"
      placeholder="cloud=aws, region=us-east-1"
      hint="Apps choose their clusters by these."
    />
  {/if}
  {#snippet result({ token, expiresAt })}
    <p>
      Run this on each node, with <code>NOMAD_TOKEN</code> and <code>CONSUL_HTTP_TOKEN</code> set:
    </p>
    <Copy text="nomadpaas-agent run --data-dir /var/lib/nomadpaas --join {token}" />
    <p class="text-muted">The token expires <Time at={expiresAt} />, and is not shown again.</p>
  {/snippet}
</Ask>
