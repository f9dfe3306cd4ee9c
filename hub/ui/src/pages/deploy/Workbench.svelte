<script lang="ts">
  import { untrack } from 'svelte';
  import { toApp } from '../../links';
  import Card from '../../parts/Card.svelte';
  import Diff from '../../parts/Diff.svelte';
  import Empty from '../../parts/Empty.svelte';
  import Notice from '../../parts/Notice.svelte';
  import { Action } from '../../state/resource.svelte';
  import { route } from '../../state/route.svelte';
  import Editor from './Editor.svelte';
  import Plan from './Plan.svelte';

  import { deploy, type Draft, type Review, review } from './review';

  const { tenants, start }: { tenants: string[]; start: Draft } = $props();

  // Unsent work outlasts a reload or a look at another page, unless the app has changed meanwhile.
  const STORED = `nomadpaas.draft.1${location.search}`;
  const kept: { base: string; draft: Draft } | null = JSON.parse(
    sessionStorage.getItem(STORED) ?? 'null',
  );
  let draft = $state(untrack(() => (kept?.base === start.text ? kept.draft : { ...start })));
  $effect(() => sessionStorage.setItem(STORED, JSON.stringify({ base: start.text, draft })));

  const action = new Action();
  let editor: Editor;
  let checkedText = $state('');
  let last = $state.raw<Review>();
  const reviewed = $derived(
    JSON.stringify(last?.draft) === JSON.stringify(draft) ? last : undefined,
  );
  const notes = $derived(action.failure?.notes ?? reviewed?.deployment.warnings ?? []);
  const noteTone = $derived(action.failure ? 'text-bad' : 'text-warn');

  const check = (force = false) =>
    action.run(async () => {
      [last, checkedText] = [undefined, draft.text];
      last = await review({ ...draft }, force);
    });

  async function send(plan: Review) {
    if (await action.run(() => deploy(plan))) {
      sessionStorage.removeItem(STORED);
      route.go(toApp(plan.deployment.app));
    } else {
      last = undefined;
    }
  }

  function onkeydown(event: KeyboardEvent) {
    if (event.key === 'Enter' && (event.ctrlKey || event.metaKey)) void check();
  }

  /** A note's line is wrong once lines have come or gone. */
  const hasMoved = $derived(draft.text.split('\n').length !== checkedText.split('\n').length);
</script>

<svelte:window {onkeydown} />

<div class="grid items-start gap-4 xl:grid-cols-[3fr_2fr]">
  <div class="card overflow-hidden">
    <div class="filters">
      <label class="flex items-center gap-2 text-muted">
        Tenant <input class="input w-32 grow text-ink" list="tenants" bind:value={draft.tenant} />
      </label>
      <datalist id="tenants">
        {#each tenants as name (name)}<option value={name}></option>{/each}
      </datalist>
      <label class="flex grow items-center gap-2 text-muted">
        Environment <input class="input w-28 text-ink max-sm:grow" bind:value={draft.env} />
      </label>
      {#if draft.text !== start.text}
        <button class="button" onclick={() => (draft = { ...start })}>Discard changes</button>
      {/if}
    </div>
    <Editor
      bind:this={editor}
      bind:text={draft.text}
      notes={hasMoved ? [] : notes}
      tone={noteTone}
    />
  </div>

  <Card title="Plan">
    {#snippet actions()}
      {#if reviewed}
        <button class="button primary" disabled={action.busy} onclick={() => send(reviewed)}>
          {reviewed.force ? 'Deploy anyway' : 'Deploy'}
        </button>
      {:else}
        {#if action.failure?.isForceable}
          <button class="button danger" onclick={() => check(true)}>Review with force</button>
        {/if}
        <button
          class="button primary"
          disabled={action.busy || !draft.tenant}
          onclick={() => check()}
        >
          {action.busy ? 'Asking the clusters…' : 'Review plan'}
        </button>
      {/if}
    {/snippet}
    {#if notes.length || action.failure}
      <div class="grid gap-2 p-4">
        {#each notes as { line, pointer, detail }, index (index)}
          <Notice tone={noteTone}>
            {#if line}<button class="font-semibold underline" onclick={() => editor.goTo(line)}>
                Line {line}
              </button>:{/if}
            {detail}
            <span class="block font-mono text-xs">{pointer}</span>
          </Notice>
        {:else}
          <Notice>{action.failure?.message}</Notice>
        {/each}
      </div>
    {/if}
    {#if reviewed}
      <Plan deployment={reviewed.deployment} />
      {#if reviewed.diff}<div class="border-t"><Diff diff={reviewed.diff} /></div>{/if}
    {:else if !action.failure}
      <Empty title="Nothing changes until you deploy">
        The plan checks the file and asks each cluster what it would do. <kbd class="chip">
          Ctrl+Enter
        </kbd>
      </Empty>
    {/if}
  </Card>
</div>
