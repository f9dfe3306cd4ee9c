<!-- @component One parameter of the address, as a search box or as a choice. -->
<script lang="ts">
  import { words } from '../format';
  import { route } from '../state/route.svelte';

  const { name, label, options }: { name: string; label: string; options?: readonly string[] } =
    $props();

  const value = $derived(route.get(name));
  const set = (to: string) => route.set({ [name]: to });

  let typing: ReturnType<typeof setTimeout>;
  function typed(text: string) {
    clearTimeout(typing);
    typing = setTimeout(() => set(text), 250);
  }
  $effect(() => () => clearTimeout(typing));
</script>

{#if options}
  <select
    class="input"
    aria-label={label}
    {value}
    onchange={(event) => set(event.currentTarget.value)}
  >
    <option value="">Any {label.toLowerCase()}</option>
    {#each new Set([...options, value].filter(Boolean)) as option (option)}
      <option value={option}>{words(option)}</option>
    {/each}
  </select>
{:else}
  <input
    class="input w-36 grow sm:max-w-60"
    type="search"
    aria-label={label}
    placeholder={label}
    spellcheck="false"
    {value}
    oninput={(event) => typed(event.currentTarget.value)}
  />
{/if}
