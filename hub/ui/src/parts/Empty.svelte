<script lang="ts">
  import type { Snippet } from 'svelte';

  const { title, children }: { title: string; children?: Snippet } = $props();
</script>

<div class="grid justify-items-center gap-1 px-4 py-12 text-center wrap-anywhere">
  <p class="font-medium">{title}</p>
  <div class="max-w-md text-balance text-muted">{@render children?.()}</div>
</div>
