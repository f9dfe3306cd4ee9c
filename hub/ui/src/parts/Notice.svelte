<script lang="ts">
  import type { Snippet } from 'svelte';

  const { tone = 'text-bad', children }: { tone?: string; children: Snippet } = $props();
</script>

<div role="alert" class="tinted rounded-md px-3 py-2 wrap-anywhere first-letter:uppercase {tone}">
  {@render children()}
</div>
