<script lang="ts">
  import { relative } from '../format';
  import { now } from '../state/clock';

  const { at }: { at: string | number | null | undefined } = $props();
</script>

{#if at}
  {const time = $derived(new Date(at))}
  <time
    class="whitespace-nowrap tabular-nums"
    datetime={time.toISOString()}
    title={time.toLocaleString()}
  >
    {relative(time.getTime(), now())}
  </time>
{:else}
  never
{/if}
