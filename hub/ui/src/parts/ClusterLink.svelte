<script lang="ts">
  import { toCluster } from '../links';
  import { session } from '../state/session.svelte';

  const { name }: { name: string } = $props();
</script>

{#if session.may('viewer')}
  <a class="link" href={toCluster(name)}>{name}</a>
{:else}
  <span class="font-medium">{name}</span>
{/if}
