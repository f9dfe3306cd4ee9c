<script lang="ts">
  import { getAbortSignal } from 'svelte';
  import { api, type AppId, at, Failure, lines, ok, type Schemas } from '../../api/client';
  import { shortId } from '../../format';
  import Empty from '../../parts/Empty.svelte';
  import Filter from '../../parts/Filter.svelte';
  import Notice from '../../parts/Notice.svelte';
  import { route } from '../../state/route.svelte';

  const { id }: { id: AppId } = $props();

  /** Enough to scroll through, and few enough to draw many times a second. */
  const KEPT = 2000;
  const DRAW_MS = 100;

  // eslint-disable-next-line no-control-regex -- a terminal's colours would show as noise
  const ESCAPES = /\x1b\[[0-?]*[ -/]*[@-~]/g;

  let entries = $state.raw<Schemas['LogEntry'][]>([]);
  let ending = $state<string>();
  let attempt = $state(0);
  let search = $state('');
  let follows = $state(true);

  const source = $derived({
    cluster: route.get('cluster'),
    component: route.get('component'),
    instance: route.get('instance'),
    stream: (route.get('stream') || undefined) as Schemas['LogStream'] | undefined,
  });
  const shown = $derived(
    entries.filter(
      (it) => it.type === 'notice' || it.text.toLowerCase().includes(search.toLowerCase()),
    ),
  );

  async function follow(signal: AbortSignal) {
    [entries, ending] = [[], undefined];
    const options = { ...at(id, { ...source, follow: true }), parseAs: 'stream', signal } as const;
    try {
      const stream = await ok(api.GET('/api/v1/tenants/{tenant}/apps/{app}/logs', options));
      for await (const batch of lines(stream)) {
        if (signal.aborted) return;
        entries = [...entries, ...batch.map((line) => JSON.parse(line))].slice(-KEPT);
        await new Promise((wake) => setTimeout(wake, DRAW_MS));
      }
      throw new Failure('the hub closed the stream');
    } catch (thrown) {
      if (!signal.aborted) ending = Failure.of(thrown).message;
    }
  }

  $effect(() => {
    void attempt;
    void follow(getAbortSignal());
  });

  function keepAtEnd(view: HTMLElement) {
    if (shown.length && follows) view.scrollTop = view.scrollHeight;
  }

  function onscroll({ currentTarget: view }: { currentTarget: HTMLElement }) {
    follows = view.scrollHeight - view.scrollTop - view.clientHeight < 20;
  }
</script>

{#if ending}
  <Notice>
    The log has stopped: {ending}. <button class="link" onclick={() => attempt++}>Reconnect</button>
  </Notice>
{/if}

<div class="card overflow-hidden">
  <div class="filters">
    <input
      class="input w-36 grow"
      type="search"
      aria-label="Find"
      placeholder="Find"
      bind:value={search}
    />
    <Filter name="cluster" label="Cluster" />
    <Filter name="component" label="Component" />
    <Filter name="instance" label="Instance" />
    <Filter name="stream" label="Stream" options={['stdout', 'stderr']} />
    <label class="flex items-center gap-2 px-1">
      <input type="checkbox" bind:checked={follows} />Follow
    </label>
  </div>
  <!-- svelte-ignore a11y_no_noninteractive_tabindex -->
  <div
    class="h-[58dvh] overflow-y-auto py-2 -outline-offset-2"
    role="log"
    tabindex="0"
    {onscroll}
    {@attach keepAtEnd}
  >
    {#each shown as entry (entry)}
      <p class="gap-3 px-4 font-mono text-xs leading-5 hover:bg-well sm:flex">
        {#if entry.type === 'line'}
          <span class="shrink-0 text-muted select-none">
            {entry.cluster}
            {entry.task}
            {shortId(entry.instance)}
          </span>
          <span
            class={[
              'block whitespace-pre-wrap wrap-anywhere',
              entry.stream === 'stderr' && 'text-warn',
            ]}
          >
            {entry.text.replace(ESCAPES, '')}
          </span>
        {:else}
          <span class="text-busy italic">{entry.cluster ?? 'hub'}: {entry.message}</span>
        {/if}
      </p>
    {:else}
      <Empty title={search ? 'No line matches' : 'No output yet'}>
        New lines appear as they are written.
      </Empty>
    {/each}
  </div>
</div>
