<!-- @component A bar that is split among states by their counts. -->
<script lang="ts">
  import { count, words } from '../format';
  import { tone } from '../tone';

  const { counts }: { counts: Record<string, number> } = $props();
  const shares = $derived(Object.entries(counts).filter(([, n]) => n > 0));
  const label = $derived(shares.map(([state, n]) => `${count(n)} ${words(state)}`).join(', '));
</script>

<div
  class="flex h-1.5 gap-px overflow-hidden rounded-full bg-well"
  role="img"
  aria-label={label}
  title={label}
>
  {#each shares as [state, n] (state)}
    <span
      class="min-w-1 bg-current opacity-80 [&.text-muted]:opacity-30 {tone(state)}"
      style:flex-grow={n}
    ></span>
  {/each}
</div>
