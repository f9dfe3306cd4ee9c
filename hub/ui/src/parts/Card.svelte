<script lang="ts">
  import type { Snippet } from 'svelte';

  const { title, actions, children }: { title: string; actions?: Snippet; children: Snippet } =
    $props();
</script>

<section class="card" aria-label={title}>
  <header class="flex min-h-12 flex-wrap items-center gap-2 border-b px-4 py-2">
    <h2 class="grow font-semibold">{title}</h2>
    <div class="flex flex-wrap gap-2">{@render actions?.()}</div>
  </header>
  {@render children()}
</section>
