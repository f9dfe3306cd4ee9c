<script lang="ts">
  import type { Snippet } from 'svelte';

  const { label, children }: { label: string; children: Snippet } = $props();
</script>

<div class="min-w-0">
  <dt class="mb-1 text-xs text-muted">{label}</dt>
  <dd class="font-medium wrap-anywhere">{@render children()}</dd>
</div>
