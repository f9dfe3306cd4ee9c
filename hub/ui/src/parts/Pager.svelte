<script lang="ts">
  let { trail = $bindable(), next }: { trail: string[]; next?: string | null } = $props();
</script>

{#if trail.length || next}
  <nav class="flex items-center gap-2 border-t px-4 py-2" aria-label="Pages">
    <span class="grow text-muted">Page {trail.length + 1}</span>
    <button
      class="button small"
      disabled={!trail.length}
      onclick={() => (trail = trail.slice(0, -1))}
    >
      Previous
    </button>
    <button
      class="button small"
      disabled={!next || next === trail.at(-1)}
      onclick={() => next && (trail = [...trail, next])}
    >
      Next
    </button>
  </nav>
{/if}
