<!-- @component A button that opens a dialog, which makes one change or says why it could not. -->
<script lang="ts" generics="T">
  import type { Snippet } from 'svelte';
  import { Action } from '../state/resource.svelte';
  import Notice from './Notice.svelte';

  interface Props {
    label: string;
    title?: string;
    /** On the button that goes ahead. */
    verb?: string;
    kind?: 'primary' | 'danger';
    small?: boolean;
    act: (field: (name: string) => string) => Promise<T>;
    children: Snippet;
    /** Shown afterwards. Without it the dialog closes. */
    result?: Snippet<[T]>;
    /** Called once the dialog has closed on a change that was made. */
    then?: (value: T) => void;
  }

  const {
    label,
    title = label,
    verb = label,
    kind,
    small,
    act,
    children,
    result,
    then,
  }: Props = $props();

  let action = $state<Action>();
  let done = $state.raw<{ value: T }>();

  async function submit(event: SubmitEvent & { currentTarget: HTMLFormElement }) {
    event.preventDefault();
    const dialog = event.currentTarget.closest('dialog');
    const data = new FormData(event.currentTarget);
    const field = (name: string) => String(data.get(name) ?? '').trim();
    await action?.run(async () => (done = { value: await act(field) }));
    if (done && !result) dialog?.close();
  }

  function closed() {
    if (done) then?.(done.value);
    action = undefined;
  }

  function open() {
    [action, done] = [new Action(), undefined];
  }
</script>

<button class={['button', kind, { small }]} onclick={open}>{label}</button>

{#if action}
  <dialog aria-label={title} onclose={closed} {@attach (dialog) => dialog.showModal()}>
    <form class="grid gap-4 p-5" autocomplete="off" onsubmit={submit}>
      <h2 class="text-base font-semibold">{title}</h2>
      {#if done && result}{@render result(done.value)}{:else}{@render children()}{/if}
      {#if action.failure}<Notice>{action.failure.message}</Notice>{/if}
      <div class="flex justify-end gap-2">
        <button
          type="button"
          class="button"
          onclick={(event) => event.currentTarget.closest('dialog')?.close()}
        >
          {done ? 'Done' : 'Cancel'}
        </button>
        {#if !done}
          <button class={['button primary', kind]} disabled={action.busy}>{verb}</button>
        {/if}
      </div>
    </form>
  </dialog>
{/if}
