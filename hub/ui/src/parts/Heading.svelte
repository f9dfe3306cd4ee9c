<script lang="ts">
  import type { Snippet } from 'svelte';

  interface Props {
    title: string;
    /** The pages above this one, by name. */
    above?: [name: string, href: string][];
    badges?: Snippet;
    children?: Snippet;
  }

  const { title, above = [], badges, children }: Props = $props();
</script>

<svelte:head><title>{title} · NomadPaaS</title></svelte:head>

<header class="flex min-h-8 flex-wrap items-center gap-x-2 gap-y-3">
  <div class="flex min-w-0 grow flex-wrap items-center gap-2 text-xl tracking-tight">
    {#each above as [name, href] (href)}
      <a class="text-muted hover:text-ink" {href}>{name}</a><span class="text-muted/50">/</span>
    {/each}
    <h1 class="mr-1 font-semibold wrap-anywhere">{title}</h1>
    {@render badges?.()}
  </div>
  <div class="flex flex-wrap gap-2">{@render children?.()}</div>
</header>
