<script lang="ts">
  import { sentence } from '../../format';
  import Members from './Members.svelte';
  import Prose from './Prose.svelte';

  import { type Document, members, type Operation } from './openapi';

  const { operation, document }: { operation: Operation; document: Document } = $props();
  const {
    method,
    path,
    summary,
    description,
    parameters = [],
    requestBody,
    responses,
  } = $derived(operation);

  const TONES: Record<string, string> = { GET: 'text-busy', POST: 'text-good', DELETE: 'text-bad' };

  let open = $state(false);
</script>

{#snippet body({ content = {} }: Operation['responses'][string])}
  {#each Object.entries(content) as [type, { schema = { } }] (type)}
    <p class="font-mono text-xs text-muted">{type}</p>
    <Members of={members(schema, document)} {document} />
  {/each}
{/snippet}

<details class="not-last:border-b" bind:open>
  <summary
    class="flex flex-wrap items-center gap-x-3 gap-y-1 px-4 py-2.5 -outline-offset-2 hover:bg-well/50"
  >
    <span
      class="tinted w-16 rounded py-0.5 text-center text-xs font-semibold {TONES[method] ??
        'text-warn'}"
    >
      {method}
    </span>
    <code class="grow text-xs wrap-anywhere">{path}</code>
    <span class="text-muted"><Prose text={summary} /></span>
  </summary>
  {#if open}
    <div class="grid gap-2 px-4 pt-1 pb-4 wrap-anywhere [&_h3]:mt-2 [&_h3]:font-semibold">
      <p class="text-muted"><Prose text={description} /></p>
      {#each Map.groupBy(parameters, (it) => it.in) as [place, given] (place)}
        <h3>{sentence(place)}</h3>
        <Members of={given.map((it) => ({ required: false, ...it }))} {document} />
      {/each}
      {#if requestBody}<h3>Body</h3>
        {@render body(requestBody)}{/if}
      <h3>Answers</h3>
      {#each Object.entries(responses) as [status, response] (status)}
        <p>
          <code class="mr-1 text-xs font-semibold">{status}</code>
          <span class="text-muted"><Prose text={response.description} /></span>
        </p>
        {#if !/^[45]/.test(status)}{@render body(response)}{/if}
      {/each}
    </div>
  {/if}
</details>
