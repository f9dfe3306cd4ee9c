<script lang="ts">
  import Members from './Members.svelte';
  import Prose from './Prose.svelte';

  import { type Document, type Member, members, typeOf, valuesOf } from './openapi';

  const { of, document }: { of: Member[]; document: Document } = $props();

  let open = $state<boolean[]>([]);
</script>

{#snippet line({ name, required, description, schema }: Member)}
  <code class="text-xs font-semibold">{name}{required ? '' : '?'}</code>
  <code class="mx-1 text-xs text-accent">
    {valuesOf(schema, document)?.join(' | ') ?? typeOf(schema)}
  </code>
  <span class="text-muted"><Prose text={description} /></span>
{/snippet}

<ul class="grid gap-1.5 border-l pl-4 empty:hidden">
  {#each of as member, index (index)}
    {const inner = $derived(members(member.schema, document))}
    <li>
      {#if inner.length}
        <details bind:open={open[index]}>
          <summary class="mb-1">{@render line(member)}</summary>
          {#if open[index]}<Members of={inner} {document} />{/if}
        </details>
      {:else}
        {@render line(member)}
      {/if}
    </li>
  {/each}
</ul>
